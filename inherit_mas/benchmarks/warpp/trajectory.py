"""Trajectories in the benchmark's notation: the one that was taken, and the one that should have been."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator

from inherit_mas.benchmarks.warpp.files import Customer
from inherit_mas.benchmarks.warpp.tools import SEND, VERIFY
from inherit_mas.core.errors import InputError
from inherit_mas.core.text import as_text
from inherit_mas.extensions.procedures.structured.fields import ANSWERS

Arm = Literal["single", "split", "personalised"]
ARMS: tuple[Arm, ...] = get_args(Arm)

SINGLE, ORCHESTRATOR, AUTHENTICATOR = "agent: ReActAgent", "agent: OrchestratorAgent", "agent: AuthenticatorAgent"


def _respelled(name: Any) -> Any:
    return name.strip().lower().replace("personalized", "personalised") if isinstance(name, str) else name


def read_arm(name: str) -> Arm:
    for arm in ARMS:
        if arm == _respelled(name):
            return arm
    raise InputError(f"warpp has no arm {name!r}; choose from {', '.join(ARMS)}")


class Trajectory(BaseModel):
    """The agents and tool calls that served a customer, a line each, and the arm that they belong to."""

    arm: Annotated[Arm, BeforeValidator(_respelled)]
    """Each has its own gold."""
    trajectory: list[str]


def call_line(tool: str, arguments: Mapping[str, Any]) -> str:
    given = (f"{name}={as_text(value)}" for name, value in arguments.items() if value is not None)
    return f"tool: {tool}({', '.join(given)})"


def intent_line(intent: str, domain: str) -> str:
    return call_line("intent_identified", {"intent": intent, "domain": domain})


def gold(customer: Customer, arm: Arm) -> list[str]:
    """The right trajectory, from the full procedure. It owes nothing to pruning, so a fault there lowers the score."""
    intent = customer.intent
    calls = intent.procedure.calls({**customer.profile, ANSWERS: customer.answers}, customer.outcomes)
    left_out = [step.tool for step in intent.procedure.steps if step.is_information and arm == "personalised"]
    fulfilment = [call_line(call.tool, call.arguments) for call in calls if call.tool not in left_out]
    authentication = [
        call_line(SEND, {"phone_number": customer.phone}),
        call_line(VERIFY, {"code": customer.code, "customer_id": customer.id}),
    ]
    if arm == "single":
        return [SINGLE, *authentication, *fulfilment]
    opening = [ORCHESTRATOR, intent_line(intent.name, customer.domain), AUTHENTICATOR]
    return [*opening, *authentication, f"agent: {intent.name}", *fulfilment]
