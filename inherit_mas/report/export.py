"""What a store holds, in forms for other programs: predictions as a flat table, CSV and Mermaid."""

import csv
import io
import json
import re
from typing import Any

from inherit_mas.core.metrics import WEIGHT
from inherit_mas.core.task import own_words
from inherit_mas.core.workflow.graph import Workflow
from inherit_mas.report.plain import plain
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
    """Unwrap a stored output's answer from the object that holds it only for the model's sake."""
    is_wrapped = isinstance(output, dict) and output.keys() - {*_BESIDE_AN_ANSWER} == {"answer"}
    return output["answer"] if is_wrapped else output


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    output, metrics = row["output"], row.pop("metrics") or {}
    flat = row | {"task": own_words(row["task"]), "output": answer_in(output)}
    if flat["output"] is not output:
        flat |= {name: output[name] for name in _BESIDE_AN_ANSWER if name in output}
    return flat | {f"metric_{n}" if n in flat else n: value for n, value in metrics.items() if not n.endswith(WEIGHT)}


def as_csv(table: Table) -> str:
    """Write a table as CSV that a spreadsheet will not execute."""
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(map(_cell, row) for row in [table.columns, *table.rows])
    return out.getvalue()


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        return plain(json.dumps(value, ensure_ascii=False))
    return plain(f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value)


def mermaid(workflow: Workflow) -> str:
    """Draw a workflow as a flowchart. Boxes are numbered, since an id may be a word of Mermaid's, such as `end`."""
    boxes = {node.id: f"n{number}" for number, node in enumerate(workflow.nodes, 1)}
    lines = []
    for node in workflow.nodes:
        title = node.id if node.id.startswith(node.role) else f"{node.id}, {node.role}"
        tools = [f"tools: {', '.join(node.tools)}"] if node.tools else []
        lines.append(f'{boxes[node.id]}["{"<br>".join(map(_box_text, [title, node.instruction, *tools]))}"]')
    lines += (f"{boxes[source]} --> {boxes[node.id]}" for node in workflow.nodes for source in node.inputs)
    return "flowchart TD\n" + "".join(f"    {line}\n" for line in lines)


def _box_text(text: str) -> str:
    """Escape text for a Mermaid box, turning whatever could be markup into an entity code."""
    return re.sub(r"[^\w .,?!'/-]", lambda found: f"#{ord(found[0])};", " ".join(plain(text).split()))
