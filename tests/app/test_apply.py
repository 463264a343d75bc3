"""No write is made twice or left out, unless the user chose that."""

import asyncio
import secrets
from collections import Counter
from contextlib import suppress

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from inherit_mas.app.apply import Consent, WinningPlan, apply_plan
from inherit_mas.core.errors import InheritError, Refusal
from inherit_mas.core.hashing import digest
from inherit_mas.core.schemas import record
from inherit_mas.core.task import Task, identity
from inherit_mas.core.tool import Tool
from inherit_mas.tools.plan import Action
from inherit_store import Store, StoreError
from inherit_store.records import Records
from tests.store import format_1


def payments(*amounts):
    return [{"tool": "pay", "arguments": {"cents": cents}} for cents in amounts]


class Desk:
    """Runs of one task, and the payments that their plans have made."""

    def __init__(self, store, text=None):
        self.store, self.text, self.paid, self.trouble = store, text or secrets.token_hex(8), [], {}

    async def pay(self, cents):
        trouble = self.trouble.get(cents)
        if trouble == "fails":
            raise Refusal("no funds")
        if trouble != "killed before":
            self.paid.append(cents)
        if trouble:
            raise asyncio.CancelledError
        return "paid"

    def plan(self, *amounts, run_id=None, task_id="task", method="inherit"):
        run_id, actions = run_id or secrets.token_hex(6), payments(*amounts)
        task = format_1.task(run_id, self.text, task_id)
        self.store._link.put([format_1.run(run_id, method=method), task, format_1.winner(run_id, actions, task_id)])
        return WinningPlan(run_id, task_id, self.text, task[1]["id"], True, [Action(**a) for a in actions])

    def apply(self, plan, trouble=None, function=None, **consent):
        self.trouble, cents = trouble or {}, record(cents={"type": "integer"})
        pay = Tool(name="pay", description="Pay.", parameters=cents, function=function or self.pay, writes=True)
        return asyncio.run(apply_plan(self.store, plan, [pay], Consent(**consent)))

    def fail(self, plan, cents, **consent):
        with pytest.raises(InheritError, match="no funds"):
            self.apply(plan, {cents: "fails"}, **consent)

    def gc(self, plan, forget=False):
        Records(self.store).remove_runs([plan.run_id], dry_run=False, forget_actions=forget)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with Store(tmp_path_factory.mktemp("apply") / "s.duckdb", create=True) as opened:
        yield opened


@pytest.fixture
def desk(store):
    return Desk(store)


def test_the_plan_of_a_removed_run_is_refused(desk):
    desk.gc(plan := desk.plan(1))
    with pytest.raises(InheritError, match="has been removed"):
        desk.apply(plan)
    assert desk.paid == []


@pytest.mark.parametrize("again", [False, True])
def test_a_retry_is_refused_once_another_plan_has_been_applied(desk, again):
    desk.fail(first := desk.plan(1), 1)
    desk.apply(second := desk.plan(2), again=again)
    with pytest.raises(InheritError, match="another plan"):
        desk.apply(first, retry=True)
    assert desk.paid == [2]
    desk.apply(first, retry=True, again=True)
    assert desk.apply(first) == desk.apply(second) == [] and desk.paid == [2, 1]


def test_an_action_that_was_skipped_since_it_had_happened_keeps_another_plan_out(desk):
    with pytest.raises(asyncio.CancelledError):
        desk.apply(first := desk.plan(1), {1: "killed after"})
    desk.apply(first, skip=True)
    with pytest.raises(InheritError, match="another plan"):
        desk.apply(desk.plan(2))


@pytest.mark.parametrize("rerun", [False, True])
def test_again_holds_for_the_retry_that_follows_it(desk, rerun):
    desk.apply(first := desk.plan(1, 2))
    desk.fail(second := desk.plan(1, 2), 1, again=True)
    assert desk.apply(first, retry=True) == []
    desk.apply(desk.plan(1, 2) if rerun else second, retry=True)
    assert desk.apply(second, retry=True) == [] and desk.paid == [1, 2, 1, 2]


def test_two_tasks_that_say_the_same_are_each_applied_once_over_reruns(desk):
    desk.apply(desk.plan(1, run_id="earlier", task_id="a"))
    for plan in [desk.plan(1, run_id="later", task_id=name) for name in "ab"] * 2:
        desk.apply(plan)
    assert desk.paid == [1, 1]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_write_that_returned_is_done_whatever_its_result(desk, monkeypatch, is_async):
    def unreadable(value, limit):
        return value if isinstance(value, str) else 1 / 0

    async def later(cents):
        return desk.paid.append(cents)

    monkeypatch.setattr("inherit_mas.core.tool.result_text", unreadable)
    plan = desk.plan(1)
    [seen] = desk.apply(plan, function=later if is_async else lambda cents: desk.paid.append(cents))
    assert not seen.failed and "cannot be read" in seen.result
    assert desk.apply(plan, retry=True) == [] and desk.paid == [1]


@pytest.mark.long
def test_what_the_first_release_applied_is_never_made_again(tmp_path):
    def applied(run_id, position, cents, status="done", day=1, result="paid"):
        row = {"id": digest([f"{run_id}-task", position]), "run_id": run_id, "task_id": "task", "tool": "pay"}
        row |= {"candidate_id": f"{run_id}-task", "position": position, "arguments": f'{{"cents":{cents}}}'}
        return "action", row | {"status": status, "result": result, "updated_at": f"2026-01-0{day}"}

    then = "Refund it.\n[procedure and attributes 538c6129d7ec71db3d82822b69c9d442]"
    rows = [applied("a", 0, 1), applied("a", 1, 2), applied("removed", 0, 9)]
    rows += [applied("b", 0, 1, day=2), applied("b", 1, 2, "failed", day=2)]  # with `again`
    for name in "ab":
        rows += [format_1.run(name), format_1.task(name, then), format_1.winner(name, payments(1, 2))]
    unread = applied("c", 0, 5, "failed", result="Error: PydanticSerializationError: invalid utf-8 sequence")
    rows += [format_1.run("c"), format_1.task("c", "Print it."), format_1.winner("c", payments(5)), unread]
    task = Task("task", "Refund it.", procedure="Be kind.", attributes={"tier": "gold", "balance": 2.0})
    with Store(format_1.make(tmp_path / "s.duckdb", tables=rows)) as store:
        desk = Desk(store, identity(task))
        assert desk.apply(desk.plan(1, 2), retry=True) == []
        for text, amount in [(desk.text, 3), ("Print it.", 6), ("What the removed run was asked.", 9)]:
            with pytest.raises(InheritError, match="another plan"):
                desk.apply(Desk(store, text).plan(amount))
        desk.apply(desk.plan(1, 2, run_id="b"), retry=True)
        desk.apply(Desk(store).plan(4))
        assert desk.paid == [2, 4]


PLANS = [(1, 2), (1, 2), (1, 2), (11, 12)]
RUN = st.integers(0, 5)
TROUBLE = st.none() | st.tuples(st.integers(0, 1), st.sampled_from(["fails", "fails", "killed before", "killed after"]))
CHOICE = st.sampled_from([{}, {"retry": True}, {"retry": True}, {"skip": True}])


class Applying(RuleBasedStateMachine):
    """It knows nothing of the store's rows, only the payments made and what the user chose."""

    def __init__(self, store):
        super().__init__()
        self.desk, self.runs = Desk(store), []
        self.fresh_starts = 0  # each lets every write be made once more
        self.in_doubt, self.retried_in_doubt = Counter(), Counter()
        self.stuck, self.skipped = set(), set()
        self.owed = {}  # for a run that was applied with `again`: where in `paid` its payments may begin

    @initialize(other=st.sampled_from(PLANS))
    def two_runs(self, other):
        self.runs += [self.desk.plan(*PLANS[0]), self.desk.plan(*other)]

    @rule(amounts=st.sampled_from(PLANS))
    def run(self, amounts):
        self.runs.append(self.desk.plan(*amounts))

    @rule(run=RUN, forget=st.sampled_from([False, False, True]))
    def gc(self, run, forget):
        with suppress(StoreError):
            self.desk.gc(self.runs[run % len(self.runs)], forget)
            self.fresh_starts += forget

    @rule(run=RUN, trouble=TROUBLE, choice=CHOICE)
    def apply(self, run, trouble, choice):
        self.attempt(self.runs[run % len(self.runs)], trouble, choice)

    @rule(run=RUN, choice=CHOICE)
    def apply_without_trouble(self, run, choice):
        self.apply(run, None, choice)

    @rule(amounts=st.sampled_from(PLANS), trouble=TROUBLE)
    def run_and_apply_again(self, amounts, trouble):
        self.run(amounts)
        self.owed[self.runs[-1].run_id] = len(self.desk.paid)
        self.fresh_starts += 1
        self.attempt(self.runs[-1], trouble, {"again": True})

    @rule(run=RUN, trouble=TROUBLE, choice=CHOICE)
    def apply_again(self, run, trouble, choice):
        self.fresh_starts += 1
        self.attempt(self.runs[run % len(self.runs)], trouble, choice | {"again": True})

    def attempt(self, plan, trouble, choice):
        desk, amounts = self.desk, [action.arguments["cents"] for action in plan.actions]
        before, troubled = len(desk.paid), amounts[trouble[0]] if trouble else None
        for cents in amounts if choice.get("retry") else ():
            self.retried_in_doubt[cents] = self.in_doubt[cents]
        self.skipped |= self.stuck & set(amounts) if choice.get("skip") else set()
        try:
            made = desk.apply(plan, trouble and {troubled: trouble[1]}, **choice)
        except (InheritError, asyncio.CancelledError):
            self.stuck.add(troubled)
            self.in_doubt[troubled] += desk.paid[before:][-1:] == [troubled]
            return
        assert [seen.arguments["cents"] for seen in made] == desk.paid[before:] == sorted(set(desk.paid[before:]))
        assert set(amounts) <= {*desk.paid[self.owed.get(plan.run_id, 0) :], *self.skipped}, "a write was left out"
        assert desk.apply(plan, retry=True) == []

    @invariant()
    def nothing_is_made_twice_unasked(self):
        for cents, times in Counter(self.desk.paid).items():
            assert times <= 1 + self.fresh_starts + self.retried_in_doubt[cents]
        plans = {cents // 10 for cents in self.desk.paid}
        assert len(plans) <= 1 + self.fresh_starts + self.retried_in_doubt.total()


@pytest.mark.long
@pytest.mark.parametrize("examples", [3, pytest.param(40, marks=pytest.mark.slow)])
def test_any_sequence_of_runs_failures_kills_gc_and_flags(store, examples):
    run_state_machine_as_test(lambda: Applying(store), settings=settings(max_examples=examples, stateful_step_count=12))


@pytest.mark.long
@pytest.mark.parametrize("method", ["optimize", "serve", "collect", "review", "a-kind-of-tomorrow"])
def test_only_a_run_that_solved_its_tasks_is_applied(store, method):
    desk = Desk(store)
    with pytest.raises(InheritError, match="never applied"):
        desk.apply(desk.plan(1, method=method), again=True)
    assert desk.paid == []
    for cents, accepted in enumerate(["inherit", "best-of-n", "mine:solve"]):
        desk.apply(desk.plan(cents, method=accepted), again=True)
    assert desk.paid == [0, 1, 2]
