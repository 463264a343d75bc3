"""The seven metrics and the rating.

The scripted judge decides from the words of each request. That shows the wiring, not a model's judgement.
"""

import asyncio
import re
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inherit_mas.extensions.review.loop import Step
from inherit_mas.extensions.review.metrics import WEIGHTS, ask_opinion, rating, scores
from inherit_mas.extensions.review.plan import StepPlan

TOOLS = ("sql", "search", "write")
TOPICS = ("ids", "duration", "why", "Report")
IDS = Step("sql", "List the ids of refund calls in March (2024).")
DURATION = Step("sql", "Average the duration of (1).", (1,))
SAID = Step("search", "Say why (1) called.", (1,))
CODED = Step("sql", "Say why (1) called.", (1,))
REPORT = Step("write", "Report (2), (3) and (4).", (2, 3, 4))
REFERENCE = [IDS, DURATION, SAID, CODED, REPORT]


def judge(case, schema):
    def steps(title):
        text = case.partition(f"# {title}\n")[2].partition("\n\n")[0]
        return {int(n): (tool, prompt) for n, tool, prompt in re.findall(r"(\d+)\. \[(\w+).*?\] (.*)", text)}

    def alike(prompt, among):
        return {n: tool for n, (tool, other) in among.items() if any(t in prompt and t in other for t in TOPICS)}

    def verdict(tool, prompt):
        same = alike(prompt, reference)
        return {
            "does": [k for k in same if same[k] == tool] or list(same),
            "tool_can": not (tool == "search" and "Average" in prompt),
            "atomic": "then" not in prompt,
            "repeats_filter": "March" in prompt,
        }

    def tools(prompt, among):
        return len(set(alike(prompt, among).values()))

    plan, reference = steps("Plan"), steps("Reference")
    return {f"step_{n}": verdict(*step) for n, step in plan.items() if f"step_{n}" in schema["properties"]} | {
        "lacking_a_tool": [n for n, (_, prompt) in plan.items() if tools(prompt, plan) < tools(prompt, reference)],
        "answers_query": "not" if "sales" in case else "partly" if "April" in case else "fully",
    }


def scored(steps, reference=REFERENCE, answer=judge):
    async def ask(brief, case, schema, read):
        return read(answer(case, schema))

    plan, reference = StepPlan(steps=steps), StepPlan(steps=reference)
    return scores(plan, reference, TOOLS, asyncio.run(ask_opinion(ask, "Why?", "", plan, reference)))


def but(number, *step):
    return [*REFERENCE[: number - 1], Step(*step), *REFERENCE[number:]]


def never(case, schema):
    raise AssertionError("code can tell, so the judge is not needed")


@pytest.mark.parametrize(
    ("metric", "share", "failing", "steps"),
    [
        ("alignment", 4 / 5, [2], but(2, "search", DURATION.prompt, (1,))),
        ("alignment", 4 / 5, [2], but(2, "abacus", DURATION.prompt, (1,))),
        ("format", 4 / 5, [5], but(5, "write", "Report (2) and (3).", (2, 3, 4))),
        ("format", 4 / 5, [2], but(2, "sql", "Average the duration of (1) and (9).", (1,))),
        ("executability", 4 / 5, [2], but(2, "sql", "Average the duration of (1), then rank the agents.", (1,))),
        ("adherence", 0.5, None, but(1, "sql", "List the ids of refund calls in April.")),
        ("adherence", 0, None, but(1, "sql", "List the ids of sales calls.")),
        ("dependencies", 4 / 5, [2], but(2, "sql", "Average the duration.")),
        ("dependencies", 4 / 5, [3], but(3, "search", "Say why (1) called, given (2).", (1, 2))),
        ("dependencies", 4 / 5, [2], but(2, "sql", "Average the duration of (1) and (3).", (1, 3))),
        ("redundancy", 4 / 5, [2], but(2, "sql", "Average the duration of the March calls in (1).", (1,))),
        ("redundancy", 5 / 6, [5], [*REFERENCE[:4], Step("sql", "Count the agents."), REPORT]),
        ("completeness", 3 / 4, [3], [IDS, DURATION, SAID, Step("write", "Report (2) and (3).", (2, 3))]),
    ],
)
def test_each_metric_falls_for_its_own_defect_and_the_others_do_not(metric, share, failing, steps):
    found = scored(steps)
    assert {name: found.metrics[name] for name in WEIGHTS} == dict.fromkeys(WEIGHTS, 1) | {metric: share}
    assert found.metrics["total"] == pytest.approx(1 - WEIGHTS[metric] / 100 * (1 - share))
    assert found.failing == ({metric: failing} if failing else {})


def test_the_weights_are_the_papers():
    assert list(WEIGHTS.values()) == [20, 20, 15, 15, 10, 10, 10]


@given(st.data())
def test_a_reference_scores_100_against_itself_in_any_order_without_a_judge(data):
    count = data.draw(st.integers(1, 7))
    needs = {n: data.draw(st.sets(st.integers(1, n - 1))) if n > 1 else set() for n in range(1, count + 1)}
    needs[count] |= set(range(1, count)).difference(*needs.values())

    def written(order):
        new = {old: number for number, old in enumerate(order, 1)}
        prompts = {old: f"Do {old} with {[f'({new[k]})' for k in sorted(needs[old])]}" for old in order}
        return [Step("sql", prompts[old], tuple(sorted(new[k] for k in needs[old]))) for old in order]

    order = []
    while ready := [n for n in needs if n not in order and needs[n] <= set(order)]:
        order.append(data.draw(st.sampled_from(ready)))
    found = scored(written(order), written(list(needs)), never)
    assert (set(found.metrics.values()), found.rating) == ({1}, "extremely good")


def test_a_reference_with_two_equal_steps_still_scores_100():
    steps = [IDS, SAID, SAID, Step("write", "Report (2) and (3).", (2, 3))]
    assert set(scored(steps, steps, never).metrics.values()) == {1}


def test_an_edge_may_pass_through_a_step_that_only_one_plan_has():
    longer = [IDS, Step("sql", "Sort (1).", (1,)), Step("write", "Report (2).", (2,))]
    shorter = [IDS, Step("write", "Report (1).", (1,))]
    for plan, reference, precision, recall in ((longer, shorter, 2 / 3, 1), (shorter, longer, 1, 2 / 3)):
        metrics = scored(plan, reference).metrics
        names = ("dependencies", "step_precision", "step_recall", "step_f1")
        assert [metrics[name] for name in names] == [1, precision, recall, 0.8]


def test_a_step_is_a_hit_once_and_only_with_the_right_tool():
    assert scored(but(2, "search", DURATION.prompt, (1,))).metrics["step_f1"] == 0.8
    twice = scored([IDS, IDS, Step("write", "Report (1) and (2).", (1, 2))], [IDS, Step("write", "Report (1).", (1,))])
    assert (twice.metrics["step_precision"], twice.metrics["step_recall"], twice.rating) == (2 / 3, 1, "good")


def test_two_steps_in_one_are_no_hit_but_keep_their_edges():
    merged = Step("sql", "Average the duration of (1), then say why they called.", (1,))
    found = scored([IDS, merged, SAID, Step("write", "Report (2) and (3).", (2, 3))])
    assert (found.failing, found.metrics["step_recall"]) == ({"executability": [2]}, 3 / 5)


def test_the_judge_is_asked_only_about_steps_that_differ_or_rest_on_one_that_does():
    asked = []
    scored(but(2, "sql", "Mean duration of (1)?", (1,)), answer=lambda *seen: asked.append(seen[1]) or judge(*seen))
    assert [[name for name in schema["properties"] if "step" in name] for schema in asked] == [["step_2", "step_5"]]


@pytest.mark.parametrize(
    "fault",
    [
        {"step_5": None},
        {"step_5": {"does": [5], "tool_can": True, "atomic": True}},
        {"step_5": {"does": [6], "tool_can": True, "atomic": True, "repeats_filter": False}},
        {"lacking_a_tool": None},
        {"lacking_a_tool": [0]},
        {"answers_query": 1},
    ],
)
def test_an_answer_that_is_missing_or_out_of_range_is_no_pass(fault):
    with pytest.raises(ValueError, match=r"step_5|does|lacking_a_tool|answers_query"):
        scored(but(5, "write", "Report all.", (2, 3, 4)), answer=lambda *seen: judge(*seen) | fault)


@pytest.mark.parametrize(
    ("edge", "at", "above"),
    [
        (95, "very good", "extremely good"),
        (85, "good", "very good"),
        (75, "acceptable", "good"),
        (60, "bad", "acceptable"),
        (45, "very bad", "bad"),
        (30, "extremely bad", "very bad"),
    ],
)
def test_a_rating_needs_an_f1_above_its_threshold(edge, at, above):
    assert (rating(Fraction(edge, 100)), rating(Fraction(100 * edge + 1, 10_000))) == (at, above)
