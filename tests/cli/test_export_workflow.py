import json

import pytest

from inherit_store import Store
from tests.store import format_1
from tests.support import PAIR, SOLO


@pytest.mark.parametrize(
    ("metrics", "workflow", "said"),
    [
        (
            [{"em": 0}, {"em": 1}],
            PAIR,
            "task b, whose winner has a score of 60 from the judge and the run's best em, 1.",
        ),
        ([None, None], SOLO, "task a, whose winner has a score of 95 from the judge and no metric"),
    ],
)
def test_the_metric_chooses_before_the_judge_and_both_are_named(cli, metrics, workflow, said):
    rows = [format_1.run("r")]
    for name, flow, score, measured in zip("ab", [SOLO, PAIR], [95, 60], metrics, strict=True):
        more = {"workflow": flow.model_dump_json(), "score": score, "metrics": measured and json.dumps(measured)}
        rows.append(format_1.task("r", "Why?", name, candidate_id=f"r-{name}"))
        rows.append(("candidate", format_1.winner("r", [], name)[1] | more))
    with Store(create=True) as store:
        store._link.put(rows)
    ran = cli("export", "workflow")
    assert ran.json == workflow.model_dump(mode="json") and said in ran.err
