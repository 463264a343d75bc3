"""The metrics, the gold and the pruning, against the published customers and runs."""

import json
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from experiments.procedure_pruning import measure
from inherit_mas.benchmarks.warpp.files import read_customers
from inherit_mas.benchmarks.warpp.trajectory import compare, gold_trajectory

ARM_OF = {"react": "single", "no_parallel": "split", "parallel": "personalised"}


@pytest.fixture(scope="module")
def runs(data):
    return [json.loads(line) for line in (data / "warpp/checks/runs.jsonl").read_text("utf-8").splitlines()]


@pytest.fixture(scope="module")
def customers(data):
    return read_customers(data, ())


@pytest.mark.slow
def test_all_eleven_metrics_match_the_published_ones_on_every_run(runs):
    assert len(runs) == 2250
    for run in runs:
        exact, *percentages = run["published"].values()
        ours = compare(run["generated"], run["ground_truth"]).values()
        assert list(ours) == pytest.approx([float(exact), *(p / 100 for p in percentages)], abs=0.000051), run


def test_each_metric_by_hand():
    wanted = ["agent: A", "tool: code_verifier(code=1)", "agent: B", "tool: pay(sum=2.4, to=a_b)", "tool: close(id=1)"]
    taken = ["agent: B", "tool: close(id=2)", "tool: Pay(sum = 9, to=x)", "tool: pay(sum=2, to=A B)"]
    assert compare(taken, wanted) == pytest.approx(
        {
            "exact_match": 0,
            "agent_match": 1 / 2,
            "agent_match_ordered": 0,
            "lcs_tools": 1 / 3,
            "tool_precision": 2 / 3,
            "tool_recall": 2 / 3,
            "tool_f1": 2 / 3,
            "fulfilment_precision": 2 / 3,
            "fulfilment_recall": 1,
            "fulfilment_f1": 4 / 5,
            "parameter_match": 2 / 4,
        }
    )


def test_spellings_of_dates_and_zip_codes_are_equal():
    taken = ["tool: go(zip_code=02101-0000, departure_date=July 4, 2025)"]
    assert compare(taken, ["tool: go(zip_code=02101, departure_date=2025-07-04)"])["exact_match"] == 1
    assert compare(taken, ["tool: go(zip_code=2101, departure_date=2025-07-04)"])["exact_match"] == 0


@given(st.lists(st.lists(st.sampled_from(["tool:", "agent:", "a", "(", ")", "=", ",", "nan", "1e999"])).map("".join)))
def test_any_trajectory_gets_fractions(lines):
    assert all(0 <= value <= 1 for value in compare(lines, ["agent: a", "tool: a(a=1)"]).values())


def test_the_pruned_procedure_makes_the_same_fulfilment_calls_for_all_250_customers(customers):
    assert len(customers) == 250
    for customer in customers.values():
        full, known = customer.intent.procedure, {**customer.profile, "user_provided_info": customer.answers}
        wanted = [call for call in full.calls(known, customer.outcomes) if not call.tool.endswith("_extra")]
        assert (
            full.pruned(customer.profile).calls({"user_provided_info": customer.answers}, customer.outcomes) == wanted
        )


def test_our_gold_is_upstreams_for_the_run_whose_outcomes_are_published(runs, customers):
    same_tools, same_calls = Counter(), Counter()
    for run in runs:
        if (run["model"], run["method"]) == ("gpt", "react"):
            metrics = compare(gold_trajectory(customers[str(run["customer_id"])], "single"), run["ground_truth"])
            same_tools[run["intent"]] += metrics["lcs_tools"] == metrics["tool_precision"] == 1
            same_calls[run["intent"]] += metrics["exact_match"]
    others = dict.fromkeys(["update_address", "withdraw_retirement_funds", "book_flight", "cancel_flight"], 50)
    assert (same_tools, same_calls) == (others | {"process_payment": 41}, others | {"process_payment": 34})


@pytest.mark.parametrize("method", ARM_OF)
@pytest.mark.slow
def test_score_takes_each_arms_published_gold_for_the_bank_as_perfect(runs, data, cli, method):
    records = [
        {"task_id": run["customer_id"], "arm": ARM_OF[method].title(), "trajectory": run["ground_truth"]}
        for run in runs
        if (run["model"], run["method"], run["intent"]) == ("gpt", method, "update_address")
    ]
    Path("gold.json").write_text(json.dumps(records))
    assert set(cli("score", "warpp", "gold.json", "--data", data, "--json").json.values()) == {1}
    assert "update_address" in cli("score", "warpp", "gold.json", "--data", data).out


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"task_id": "1"}, "line 2: there is no task '1'"),
        ({}, "line 2: a second prediction"),
        ({"task_id": "69945687", "arm": "react"}, "line 2: arm: Input should be"),
        ({"task_id": "69945687", "trajectory": ["close()"]}, "item 1 of the trajectory must start with"),
    ],
)
def test_a_bad_prediction_is_named(data, cli, changes, message):
    good = {"task_id": "57742542", "arm": "split", "trajectory": []}
    Path("bad.jsonl").write_text(f"{json.dumps(good)}\n{json.dumps(good | changes)}\n")
    assert message in " ".join(cli("score", "warpp", "bad.jsonl", "--data", data, status=2).err.split())


def test_pruning_removes_text_and_tools_for_every_intent(customers):
    sizes = measure(list(customers.values())[::10], len)
    assert len(sizes) == 5
    assert all(after < before for full, pruned in sizes.values() for before, after in zip(full, pruned, strict=True))
