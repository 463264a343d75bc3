"""A run's outputs beside its gold answers, as one flat table."""

from typing import Any

from inherit_mas.core.metrics import WEIGHT
from inherit_mas.core.task import own_words
from inherit_store import Store, Table
from inherit_store.store import EVERY_ROW

_BESIDE_AN_ANSWER = ("supporting_facts", "actions")
_RESULTS = """
SELECT task_id, task, r.status, r.output, gold, coalesce(valid, false) AS valid, r.score, r.metrics
FROM results r LEFT JOIN (FROM candidates WHERE run_id = $1) c USING (run_id, task_id, candidate_id)
WHERE run_id = $1 ORDER BY position
"""


def prediction_table(store: Store, run_id: str) -> Table:
    """A row for each task, in order, with a column for each metric."""
    rows = [_flat(row) for row in store.sql(_RESULTS, [run_id], max_rows=EVERY_ROW)]
    columns = list(dict.fromkeys(name for row in rows for name in row))
    return Table(columns, [list(map(row.get, columns)) for row in rows])


def answer_in(output: Any) -> Any:
    """A stored output without the object that only wraps an answer for the model's sake."""
    is_wrapped = isinstance(output, dict) and output.keys() - {*_BESIDE_AN_ANSWER} == {"answer"}
    return output["answer"] if is_wrapped else output


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    output, metrics = row["output"], row.pop("metrics") or {}
    flat = row | {"task": own_words(row["task"]), "output": answer_in(output)}
    if flat["output"] is not output:
        flat |= {name: output[name] for name in _BESIDE_AN_ANSWER if name in output}
    return flat | {f"metric_{n}" if n in flat else n: value for n, value in metrics.items() if not n.endswith(WEIGHT)}
