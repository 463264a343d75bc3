"""The audit of the judge, and what the reports make of candidates that no judge saw."""

import json
import random
from itertools import product
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inherit_mas.extensions.designer.successes import read_successes
from inherit_mas.extensions.similar_lineages import SimilarLineages
from inherit_mas.report.bootstrap import auroc
from inherit_mas.report.judge_audit import audit_judge
from inherit_mas.report.viewer import runs, tasks
from inherit_mas.report.viewer.scope import Scope
from inherit_store import Store
from tests.store import format_1


def add_run(store, run_id, lineages, method="inherit"):
    """A task for each list of candidates' columns. The last candidate is the returned one."""
    rows = [format_1.run(run_id, method=method)]
    for task_id, candidates in zip(map(str, range(1000)), lineages, strict=False):
        for number, columns in enumerate(candidates):
            _, row = format_1.winner(run_id, [], task_id)
            row |= {"id": f"{run_id}-{task_id}-{number}", "round": number, "status": "completed"}
            row |= {name: json.dumps(v) if isinstance(v, dict | list) else v for name, v in columns.items()}
            rows.append(("candidate", row))
        rows.append(format_1.task(run_id, "Why?", task_id, candidate_id=row["id"], metrics=row.get("metrics")))
    store._link.put(rows)
    return run_id


@pytest.fixture(scope="module")
def store():
    with Store(":memory:") as opened:
        yield opened


@settings(max_examples=15)
@given(st.lists(st.tuples(st.sampled_from("abcd"), st.integers(0, 3), st.booleans()), max_size=12))
def test_the_auroc_is_the_share_of_pairs_in_the_right_order(cases):
    pairs = list(product([v for _, v, right in cases if right], [v for _, v, right in cases if not right]))
    expected = pytest.approx(fmean((a > b) + (a == b) / 2 for a, b in pairs)) if pairs else None
    assert auroc(cases)[0] == expected and auroc(cases) == auroc(cases[::-1])


def test_the_interval_resamples_tasks_so_copies_of_a_candidate_do_not_narrow_it():
    draws = random.Random(1)
    cases = [(str(number), draws.gauss(number % 2, 1), bool(number % 2)) for number in range(60)]
    area, low, high = auroc(cases)
    assert auroc(cases * 3) == (area, low, high) and low < area < high
    assert high - low == pytest.approx(0.24, abs=0.04)  # by Hanley and McNeil's formula, for a true AUROC of 0.76


def test_each_figure_rests_on_the_candidates_that_have_it(store):
    def tried(right, **columns):
        return {"metrics": {"f1": right or 0.6, "em": right}} | columns

    lineages = [
        [tried(0, score=90, confidence=0.2, signals={"support": 0.1}), tried(1, score=70, confidence=0.9)],
        [tried(0, score=70, confidence=0.3), tried(1, confidence=0.8, signals={"support": 0.9, "checks": 1})],
        [tried(1, confidence=0.4), tried(0, confidence=0.85)],
        [tried(1)],
    ]
    found = audit_judge(store, add_run(store, "mixed", lineages))
    assert [found[name] for name in ("metric", "right_at", "tasks", "repaired", "broke")] == ["em", 1, 4, 2, 1]
    figures = found["signals"] | {name: found[name] for name in ("score", "confidence", "returned_confidence")}
    assert {name: (f["auroc"], f["candidates"], f["low"] is not None) for name, f in figures.items()} == {
        "score": (0.25, 3, False),
        "confidence": (pytest.approx(7 / 9), 6, True),
        "returned_confidence": (0.5, 3, False),
        "support": (1, 2, False),
        "checks": (None, 1, False),
    }
    by_f1 = audit_judge(store, "mixed", "F1")
    assert (by_f1["right_at"], by_f1["repaired"], by_f1["confidence"]["auroc"]) == (0.5, 0, None)
    assert audit_judge(store, add_run(store, "search", lineages, "optimize"))["repaired"] is None


@pytest.mark.parametrize(
    ("metrics", "rule"),
    [
        ({"completion": 0, "em": 1}, ("completion", 1)),
        ({"joint_f1": 0.4, "em": 1, "joint_em": 0}, ("joint_em", 1)),
        ({"graded": 0.4}, ("graded", 0.5)),
        ({"seconds": 12}, None),
        (None, None),
    ],
)
def test_what_counts_as_right(store, metrics, rule):
    found = audit_judge(store, add_run(store, str(metrics), [[{"metrics": metrics}]]))
    assert (found and (found["metric"], found["right_at"])) == rule


@pytest.mark.long
def test_reports_show_a_free_read_a_skipped_node_and_a_candidate_without_a_score(cli):
    def node(name, inputs=(), **more):
        return {"id": name, "role": "researcher", "instruction": "", "inputs": inputs, "tools": []} | more

    def ran(name, **more):
        return dict.fromkeys(["verdict", "output", "error"]) | {"node_id": name, "inherited": True} | more

    workflow = {"nodes": [node("follow", kind="read"), node("idle", kind="read"), node("last", ["follow", "idle"])]}
    nodes = [ran("follow", kind="read"), ran("idle", kind="read", skipped=True), ran("last")]
    sure = {"origin": "free_edit", "confidence": 0.97, "signals": {"checks": 1, "support": 0.94}, "at_fault": "last"}
    sure |= {"reason": "It read more.", "metrics": {"em": 1}, "workflow": workflow}
    sure |= {"nodes": [run | {"position": at, "role": "researcher"} for at, run in enumerate(nodes)]}
    with Store(create=True) as opened:
        add_run(opened, "one", [[sure]])
        add_run(opened, "many", [[sure]] * 11)
        assert runs.run(Scope(opened), "one")["tasks"][0]["scores"] == [None]
        (shown,) = tasks.task(Scope(opened), "one", "0")["candidates"]
    assert [run["reason"] for run in shown["nodes"]] == ["no_calls", "skipped", "no_calls"]
    text = cli("show", "one", "0").out
    for part in ("free edit", "not judged", "idle [free read]  skipped", "at fault", "reason: It read more."):
        assert part in text
    assert "confidence: 0.97 (checks 1.00, support 0.94)" in text and cli("show", "many").out.count("0.97") == 11
    assert cli("why", "one-0-0", "idle", "--json").json["reason"] == "skipped"
    assert cli("compare", "one", "many", "--common", "--json").json["arms"][0]["judge"]["agreement"] is None
    audited = cli("audit", "many").out
    assert audited.count("unknown") == 10 and "em is 1" in audited and max(map(len, audited.splitlines())) <= 80


def test_a_sure_winner_is_learnt_from_and_exported_though_it_has_no_score(cli):
    def node(name, *inputs, **more):
        return {"id": name, "role": "researcher", "instruction": "Go.", "inputs": inputs, "tools": []} | more

    def team(*nodes, **columns):
        return [{"workflow": {"nodes": list(nodes)}} | columns]

    edited = [node("a"), node("b", "a", answers=True), node("read", "b", kind="read"), node("c", "b", "read")]
    with Store(create=True) as opened:
        add_run(opened, "edited", [team(*edited, confidence=0.6), team(node("unsure"), confidence=0.59)])
        (success,) = read_successes(opened, solved_at=90)
        assert success.team == (("researcher", "researcher"), {(0, 1)})
        add_run(opened, "plain", [team(node("judged"), score=65), team(node("sure"), confidence=0.9)])
        shown = SimilarLineages(opened, "plain", "python")._winners._by_title.values()
        assert [lineage[-1]["task_id"] for lineage in shown] == ["1"]
    assert cli("export", "workflow", "plain").json["nodes"][0]["id"] == "sure"
