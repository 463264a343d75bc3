import asyncio
import os
import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from datetime import date

import pytest
from pydantic import BaseModel

import inherit_mas
from inherit_mas import Finding, InheritError, InputError, Node, ProviderError, Refusal, Stopped, Store, Workflow, tool
from tests.scripted import MODEL, Fail

ALONE = Workflow(nodes=[Node(id="only", role="integrator", instruction="Do it.")])


@pytest.fixture
def settings(server, tmp_path):
    return {"model": MODEL, "api_base": server.url, "store": tmp_path / "s.duckdb", "candidates": 1}


@pytest.fixture
def evolve(settings):
    return lambda task="Do the work.", **more: inherit_mas.evolve(task, **settings | more)


@pytest.fixture
def replying(server, evolve):
    def frozen(reply, **more):
        server.script = lambda _: reply
        return evolve(workflow=ALONE, **more)

    return frozen


def test_every_public_name_exists_and_importing_the_cli_loads_none():
    assert all(getattr(inherit_mas, name).__name__ == name for name in inherit_mas.__all__)
    code = "import sys, inherit_mas.cli; print({'pydantic', 'duckdb', 'litellm'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.long
def test_a_result_is_typed_and_accounts_for_every_token(server, evolve, settings):
    class Count(BaseModel):
        people: int

    async def population(city: str) -> int:
        return 5

    result = evolve(tools=[population], output=Count, candidates=2)
    assert isinstance(result.output, Count) and result.valid and not result.plan
    assert result.ledger["spent_tokens"] == server.tokens and result.ledger["spent_usd"] is None
    [winner] = (candidate for candidate in result.lineage if candidate["selected"])
    assert len(result.lineage) == 2 and Workflow(**winner["workflow"]) == result.workflow
    with Store(settings["store"]) as store:
        assert store._link._shared._holder, "evolve let go of the file"
        again = evolve(tools=[population], output=Count, candidates=2, store=store)
        assert again.output == result.output and again.ledger["spent_tokens"] == 0
        assert store.sql("SELECT DISTINCT result, inherited FROM tool_calls").rows == [["5", False]]


@pytest.mark.long
def test_the_output_is_text_or_any_type(replying):
    assert replying({"answer": "Vienna"}).output == "Vienna"
    assert replying({"answer": ["2024-02-29"]}, output=list[date]).output == [date(2024, 2, 29)]
    broken = replying("no JSON here", output=int)
    assert (broken.output, broken.valid) == (None, False) and "not valid" in broken._repr_html_()


@pytest.mark.long
@pytest.mark.parametrize(
    ("check", "findings"),
    [
        (lambda _: None, []),
        (lambda text: f"{text} is wrong", ["error: 7 is wrong"]),
        (lambda _: False, ["error: the check returned False"]),
        (lambda _: [Finding("warning", "odd"), "bad"], ["warning: odd", "error: bad"]),
        (lambda text: {}[text], ["error: the check raised KeyError: '7'"]),
    ],
)
def test_a_check_gives_findings(replying, check, findings):
    result = replying({"answer": "7"}, check=check)
    assert list(map(str, result.findings)) == findings and result.valid == (not findings)


def test_the_display_escapes_what_models_wrote(replying):
    result = replying({"answer": "<script>\x1b" * 100}, check=lambda text: text)
    assert "<script>" not in result._repr_html_() and "&lt;script&gt;\\x1b" in result._repr_html_()
    assert len(repr(result)) < 250


def test_mistakes_and_stops_raise_the_fitting_error(server, evolve):
    for wrong in [{"task": " "}, {"candidate": 2}, {"tools": len}, {"output": Store}, {"sandbox": lambda: 1 / 0}]:
        with pytest.raises(InputError):
            evolve(**wrong)
    assert not server.served
    with pytest.raises(Stopped, match="budget"):
        evolve(budget_tokens=10)
    server.script = lambda _: Fail(401)
    with pytest.raises(ProviderError):
        evolve()


@pytest.mark.long
@pytest.mark.parametrize("in_a_notebook", [False, True])
def test_ctrl_c_saves_the_call_in_flight(server, evolve, in_a_notebook):
    def interrupt(_):
        server.script = None
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.3)

    async def cell():
        return evolve()

    def run():
        if not in_a_notebook:
            return evolve()
        try:
            return (loop := asyncio.new_event_loop()).run_until_complete(cell())
        finally:
            loop.close()

    server.script = interrupt
    with pytest.raises(KeyboardInterrupt):
        run()
    assert server.served == 1
    paid = server.tokens
    assert run().ledger == {"spent_tokens": server.tokens - paid, "inherited_tokens": paid, "spent_usd": None}


def test_tasks_evolve_side_by_side_on_one_store(settings):
    async def both():
        return await asyncio.gather(*(inherit_mas.evolve_async(task, **settings) for task in "AB"))

    assert [result.valid for result in asyncio.run(both())] == [True, True]


class Bank:
    def __init__(self):
        self.paid, self.trouble = [], {}

    @tool(writes=True, timeout=1)
    async def pay(self, cents: int, day: date | None = None) -> str:
        if (trouble := self.trouble.pop(cents, None)) == "refuse":
            raise Refusal("no funds")
        self.paid.append(cents)
        if trouble == "crash":
            raise asyncio.CancelledError
        await asyncio.sleep(9 if trouble == "hang" else 0)
        return "paid"


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture
def planned(replying, bank):
    def plan(*amounts, day=None, **more):
        actions = [{"tool": "pay", "arguments": {"cents": cents, "day": day}} for cents in amounts]
        return replying({"answer": "ok", "actions": actions}, tools=[bank.pay], **more)

    return plan


def test_writes_wait_for_apply_and_happen_once(planned, bank):
    copy = Bank()
    result = planned(1, 1, 2, sandbox=lambda: nullcontext([copy.pay]))
    assert (bank.paid, copy.paid, str(result.plan[2])) == ([], [1, 1, 2], "pay(cents=2)")
    assert [seen.result for seen in result.apply()] == ["paid"] * 3
    assert result.apply() == result.apply(again=True) == [] and bank.paid == [1, 1, 2]


def test_a_sandbox_may_not_hand_back_the_real_tool(planned, bank):
    with pytest.raises(InputError, match="the real pay"):
        planned(1, sandbox=lambda: nullcontext([bank.pay]))


def test_an_invalid_plan_is_never_applied(planned, bank):
    result = planned(1, day="2023-02-29")
    with pytest.raises(InheritError, match="no valid result"):
        result.apply()
    assert "action 1 is refused: day" in result.findings[0].message and not bank.paid


@pytest.mark.long
def test_a_rerun_of_the_script_repeats_nothing_unless_told_to(planned, bank, capsys):
    (first := planned(1)).apply()
    assert planned(1).apply() == [] and first.run_id in capsys.readouterr().err
    with pytest.raises(InheritError, match="another plan"):
        planned(2, seed=1).apply()
    assert bank.paid == [1]
    planned(1).apply(again=True)
    planned(1, task="Other work.").apply()
    assert bank.paid == [1, 1, 1]


@pytest.mark.long
@pytest.mark.parametrize(
    ("trouble", "first_error", "error", "choice", "paid"),
    [
        ("refuse", InheritError, "failed: no funds", "retry", [1, 2, 3]),
        ("refuse", InheritError, "failed: no funds", "skip", [1, 3]),
        ("hang", Stopped, "may or may not have happened: no result in 1 s", "skip", [1, 2, 3]),
        ("crash", asyncio.CancelledError, "may or may not have happened", "retry", [1, 2, 2, 3]),
    ],
)
def test_a_stuck_action_stops_the_plan_until_the_user_decides(planned, bank, trouble, first_error, error, choice, paid):
    bank.trouble[2] = trouble
    with pytest.raises(first_error):
        (first := planned(1, 2, 3)).apply()
    rerun = planned(1, 2, 3)
    with pytest.raises(InheritError, match=f"action 2 .*{error}"):
        rerun.apply()
    assert 3 not in bank.paid
    rerun.apply(**{choice: True})
    assert first.apply(retry=True) == [] and bank.paid == paid
