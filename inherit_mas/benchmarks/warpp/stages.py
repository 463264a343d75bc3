"""The three arms of WARPP, which are ways to serve a customer: the agents, their order, and what each is told."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, create_model

from inherit_mas.benchmarks.warpp.files import Customer
from inherit_mas.benchmarks.warpp.spec import CaseSpec, Handled, Reply
from inherit_mas.benchmarks.warpp.tools import SEND, TRIES, VERIFY, authentication_tools, fulfilment_tools
from inherit_mas.benchmarks.warpp.trajectory import AUTHENTICATOR, ORCHESTRATOR, SINGLE, Arm, intent_line
from inherit_mas.core.environment import Environment, Finding
from inherit_mas.core.task import Task
from inherit_mas.core.text import as_text
from inherit_mas.core.tool import Tool
from inherit_mas.core.workflow.graph import Node, Workflow
from inherit_mas.evolution.candidate import Candidate, Proposal
from inherit_mas.evolution.context import TaskContext
from inherit_mas.extensions.procedures.fields import ANSWERS
from inherit_mas.extensions.procedures.personal import as_written, personalised
from inherit_mas.runtime.executor import run_team
from inherit_mas.runtime.limits import all_of
from inherit_mas.runtime.node import ExecutionOptions, NodeRun
from inherit_mas.runtime.spec import TaskSpec

NOT_AUTHENTICATED = Finding("error", f"no code passed within {TRIES} tries, so the request cannot be fulfilled")
_OTHER = "other"
_AUTHENTICATE = (
    f"Authenticate the customer: call {SEND}, and then {VERIFY} with the code that the customer reads out. "
    f"Give up after {TRIES} wrong codes."
)


class _Desk(Environment):
    """The environment of the orchestrator and the authenticator, which run before the request is fulfilled."""

    brief = "You work at a customer service desk."

    def __init__(self, output: type[BaseModel]) -> None:
        self.output = output

    def tasks(self) -> Sequence[Task]:
        return ()


def opening(customer: Customer) -> Task:
    return Task(str(customer.id), f"The customer with customer_id {customer.id} says: {as_text(customer.request)}")


def alone(context: TaskContext, customer: Customer) -> TaskSpec:
    """Prepare the arm `single`, in which one agent is given every procedure and tool of the domain."""
    task, intents = opening(customer), customer.offered.values()
    parts = [
        f"{_AUTHENTICATE} Then follow the one procedure that fits the request.",
        *(f"Procedure {intent.name}:\n{intent.procedure}" for intent in intents),
        f"{task.text}\n{_phone(customer)}\n{_answers(customer)}",
    ]
    environment, tools = context.spec.environment, context.spec.tools
    return CaseSpec(environment, replace(task, text="\n\n".join(parts)), tools, "single", [SINGLE])


async def in_turn(context: TaskContext, customer: Customer, arm: Arm) -> TaskSpec | Candidate:
    """Prepare the other two arms, in which an orchestrator and then an authenticator run before the method does."""
    task = opening(customer)
    node = Node(id="desk.orchestrator", role="orchestrator", instruction="Name the customer's intent.")
    runs = await _at_desk(context, node, TaskSpec(_Desk(_choice(*customer.offered)), task))
    handled = Handled(arm=arm, trajectory=[ORCHESTRATOR])
    if not (intent := customer.offered.get(dict(runs[0].output or ()).get("intent", _OTHER))):
        why = runs[0].error or "it is none of those offered"
        return await _turn_away(context, runs, handled, Finding("error", f"no intent was named: {why}"))

    async def authenticate() -> bool:
        nonlocal handled
        so_far = [ORCHESTRATOR, intent_line(intent.name, customer.domain), AUTHENTICATOR]
        told = replace(task, text=f"{task.text}\n{_phone(customer)}")
        spec = CaseSpec(_Desk(Reply), told, authentication_tools(customer), arm, so_far)
        node = Node(id="desk.authenticator", role="authenticator", instruction=_AUTHENTICATE, tools=(SEND, VERIFY))
        runs.extend(await _at_desk(context, node, spec))
        assert isinstance(runs[-1].output, Handled)
        handled = runs[-1].output
        return handled.authenticated

    personalise = arm == "personalised"
    case = Task(
        task.id,
        f"{task.text}\n{_answers(customer)}",
        procedure=intent.written,
        attributes=customer.profile if personalise else {},
    )
    tools = fulfilment_tools(customer, [intent])

    async def prepare() -> tuple[Task, Sequence[Tool]]:
        return await personalised(context.ask_meta, case, tools) if personalise else (as_written(case), tools)

    passed, (case, tools) = await all_of(authenticate(), prepare())
    if not passed:
        return await _turn_away(context, runs, handled, NOT_AUTHENTICATED)
    return CaseSpec(context.spec.environment, case, tools, arm, [*handled.trajectory, f"agent: {intent.name}"])


async def _at_desk(context: TaskContext, node: Node, spec: TaskSpec) -> list[NodeRun]:
    team = context.team.but(workflow=Workflow(nodes=(node,)), brief=_Desk.brief, max_turns=_Desk.max_turns)
    return await run_team(team, spec, context.caller, ExecutionOptions())


async def _turn_away(context: TaskContext, runs: Sequence[NodeRun], handled: Handled, why: Finding) -> Candidate:
    """End a task early. What ran so far becomes its one candidate, scored and exported like any other."""
    *earlier, last = runs
    last = replace(last, node=last.node.but(inputs=tuple(run.node.id for run in earlier)), output=handled)
    workflow = Workflow(nodes=tuple(run.node for run in (*earlier, last)))
    return await context.keep(Proposal("desk", workflow), nodes=[*earlier, last], findings=[why])


@cache
def _choice(*intents: str) -> type[BaseModel]:
    names: Any = Literal[*intents, _OTHER]
    return create_model("Intent", intent=(names, ...))


def _phone(customer: Customer) -> str:
    return f"The customer gives the phone number {customer.stated_phone}."


def _answers(customer: Customer) -> str:
    return f"The customer's answers, {ANSWERS}: {as_text(customer.answers)}"
