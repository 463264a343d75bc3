"""A team's failures on training rows, grouped by what went wrong, so that an edit can cure many at once."""

from collections import Counter
from collections.abc import Sequence

from inherit_mas.core.text import counted, cut
from inherit_mas.optimizer.search import Search
from inherit_mas.optimizer.split import Row
from inherit_mas.optimizer.trial import Evaluation, Trial

FAILURES_SHOWN, SUCCESSES_SHOWN = 3, 1
MOST_SCANNED, SCAN_BATCH = 32, 4
GROUPS_TOLD = 8
ENOUGH_FAILURES = 8
"""How many failures to look for where they fall into groups, since three show no pattern."""


def commonest_failures(search: Search, parent: Trial) -> str:
    """Describe a team's commonest kinds of failure on the training rows that it has run on, a line each."""
    seen = [parent.evaluations[row] for row in search.split.train if row in parent.evaluations]
    groups = Counter(group for found in seen for group in _groups(search, found))
    lines = [f"{counted(rows, 'task')}: {group}" for group, rows in groups.most_common(GROUPS_TOLD)]
    return "\n".join([f"Of {counted(len(seen), 'task')} tried:", *lines]) if lines else ""


async def rows_to_diagnose(search: Search, parent: Trial) -> Sequence[Row]:
    """A few training rows, mostly failures: by preference ones that no editor has seen, and of the largest group."""
    shown = Counter(row for trial in search.trials for row in trial.diagnosed)
    rows = sorted(search.split.train, key=shown.__getitem__)

    def known() -> list[Row]:
        return [row for row in rows if row in parent.evaluations]

    def failed() -> list[Row]:
        return [row for row in known() if parent.evaluations[row].metric < 1]

    def groups(row: Row) -> list[str]:
        return _groups(search, parent.evaluations[row])

    def needs_more() -> bool:
        unseen = sum(shown[row] == shown[rows[0]] for row in failed())
        return unseen < FAILURES_SHOWN or (any(map(groups, failed())) and len(failed()) < ENOUGH_FAILURES)

    unknown = [row for row in rows if row not in parent.evaluations][:MOST_SCANNED]
    while unknown and needs_more():
        await search.evaluate(parent, unknown[:SCAN_BATCH])
        del unknown[:SCAN_BATCH]
    sizes = Counter(group for row in failed() for group in groups(row))

    def urgency(row: Row) -> tuple[int, int, float]:
        return shown[row], -max(map(sizes.__getitem__, groups(row)), default=0), parent.evaluations[row].metric

    worst = sorted(failed(), key=urgency)[:FAILURES_SHOWN]
    rest = sorted((row for row in known() if row not in worst), key=lambda row: -parent.evaluations[row].metric)
    return [*worst, *rest[: FAILURES_SHOWN + SUCCESSES_SHOWN - len(worst)]]


def _groups(search: Search, found: Evaluation) -> list[str]:
    """What is wrong with an output, in words that are the same for failures of one kind."""
    if found.metric >= 1:
        return []
    if found.error:
        return [f"no output ({cut(found.error.partition(': ')[0], 100)})"]
    if found.fields:
        return [f"the field {name} was wrong" for name, metric in found.fields.items() if metric < 1]
    if found.labels and found.labels[1] and search.labels:
        return [f"the answer was {cut(found.labels[1], 100)}, and should be {found.labels[0]}"]
    return []
