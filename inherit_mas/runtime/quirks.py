"""What each model on each endpoint has turned out not to support. It is stored, so no rerun probes again."""

from collections import defaultdict

from inherit_mas.hashing import digest
from inherit_mas.logs import log
from inherit_mas.models.model import Model
from inherit_mas.models.types import Feature
from inherit_store import Store
from inherit_store.journal import Journal
from inherit_store.tables import Quirk


class Quirks:
    def __init__(self, store: Store, journal: Journal) -> None:
        self._journal = journal
        self._lacks: defaultdict[tuple[str, str], frozenset[Feature]] = defaultdict(frozenset)
        self._unconfirmed: defaultdict[tuple[str, str], list[Quirk]] = defaultdict(list)
        for model, endpoint, feature in store.sql("SELECT model, endpoint, feature FROM _private.quirk").rows:
            self._lacks[model, endpoint] |= {feature}

    def of(self, model: Model) -> frozenset[Feature]:
        return self._lacks[model.name, model.endpoint]

    def learn(self, model: Model, feature: Feature) -> None:
        if feature not in self.of(model):
            log().warning("unsupported, so going on without it", model=model.name, feature=feature)
            self._lacks[model.name, model.endpoint] |= {feature}
            key = digest([model.name, model.endpoint, feature])
            row = Quirk(id=key, model=model.name, endpoint=model.endpoint, feature=feature)
            self._unconfirmed[model.name, model.endpoint].append(row)

    def confirm(self, model: Model) -> None:
        """Store what was learned only once the model has replied: an error's wording can mislead."""
        if rows := self._unconfirmed.pop((model.name, model.endpoint), None):
            self._journal.add(*rows)
