"""What each model has turned out not to support. It is stored, so that no rerun probes again."""

from collections import defaultdict

from inherit_mas.core.hashing import digest
from inherit_mas.core.logs import log
from inherit_mas.models.model import Model
from inherit_mas.models.types import Feature, NotOffered, Reply, Resolved, Unsupported
from inherit_store import Store
from inherit_store.records import Records
from inherit_store.tables import Quirk


class Capabilities:
    """Remembers the features that a model has refused, by `Model.identity`: an option can be what rules one out."""

    def __init__(self, store: Store | None) -> None:
        self.reached: dict[str, str] = {}
        """The endpoint of each model that has replied to a live call."""
        self.proven: set[tuple[str, str]] = set()
        """Each role and model whose settings have given a reply, in this run or an earlier one."""
        self._stored = {row.id: row.feature for row in Records(store).refused_features()} if store else {}
        self._lacks: dict[str, frozenset[Feature]] = {}
        self._unconfirmed: defaultdict[str, list[Quirk]] = defaultdict(list)

    def of(self, model: Model) -> frozenset[Feature]:
        if model.identity not in self._lacks:
            self._lacks[model.identity] = frozenset(
                f for f in set(self._stored.values()) if _id(model, f) in self._stored
            )
        return self._lacks[model.identity]

    def learn(self, model: Model, refusal: Unsupported) -> list[Quirk]:
        """Note a refusal, and return what to store. An error's wording can mislead, so most wait for `confirm`."""
        if (feature := refusal.feature) in self.of(model):
            return []
        if not isinstance(refusal, NotOffered):
            log().warning(_instead_of(feature), model=model.name, feature=feature)
        self._lacks[model.identity] |= {feature}
        row = Quirk(id=_id(model, feature), model=model.name, endpoint=model.endpoint, feature=feature)
        if refusal.certain:
            return [row]
        self._unconfirmed[model.identity].append(row)
        return []

    def confirm(self, model: Model, request: Resolved, reply: Reply) -> list[Quirk]:
        """Note that the model has replied, and return the refusals that may now be stored."""
        # The embedded model has them, and lists none only for a token that is part of a character.
        expected = request.asks_for_logprobs and not (reply.error or model.weights)
        if expected and not (reply.message or {}).get("top_logprobs"):
            self.learn(model, Unsupported("logprobs", "the reply has no log-probabilities"))
        self.reached[model.name] = model.endpoint
        self.proven.add((model.role, model.name))
        return self._unconfirmed.pop(model.identity, [])


def _instead_of(feature: Feature) -> str:
    """What is done about a refused feature, for the user."""
    match feature.partition(":"):
        case "output_cap", _, cap:
            return (
                f"an output cap of {cap} is too high, so lowering it to {int(cap) // 2}; --option max_tokens sets one"
            )
        case "json_schema", ":", _:
            return "this schema is refused, so it goes in the prompt"
        case "max_tokens", _, _:
            return "unsupported, so sending max_completion_tokens"
    return "unsupported, so going on without it"


def _id(model: Model, feature: Feature) -> str:
    return digest([model.identity, feature])
