"""Trajectories: the one that was taken, the one that should have been, and how well they agree.

In the benchmark's notation, each line is `agent: X` or `tool: name(k=v, ...)`.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple, get_args

from pydantic import BaseModel, BeforeValidator

from inherit_mas.benchmarks.warpp.files import Customer
from inherit_mas.benchmarks.warpp.tools import SEND, VERIFY
from inherit_mas.core.errors import InputError
from inherit_mas.core.metrics import Metrics
from inherit_mas.core.text import as_text
from inherit_mas.extensions.procedures.fields import ANSWERS

Arm = Literal["single", "split", "personalised"]
ARMS: tuple[Arm, ...] = get_args(Arm)

SINGLE, ORCHESTRATOR, AUTHENTICATOR = "agent: ReActAgent", "agent: OrchestratorAgent", "agent: AuthenticatorAgent"
BEFORE_FULFILMENT = ("intent_identified", SEND, VERIFY)
_DATE_FORMATS = ("%Y-%m-%d", "%m/%d/%Y", "%B %d,%Y", "%b %d,%Y", "%B %d %Y", "%d %B %Y")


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


def gold_trajectory(customer: Customer, arm: Arm) -> list[str]:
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


class _Line(NamedTuple):
    kind: str
    name: str
    arguments: tuple[tuple[str, str], ...] = ()


def compare(predicted: Sequence[str], gold: Sequence[str]) -> Metrics:
    """The benchmark's eleven measures of a trajectory."""
    ours, theirs = list(map(_normal, predicted)), list(map(_normal, gold))
    agents, gold_agents = _names(ours, "agent"), _names(theirs, "agent")
    tools, gold_tools = _names(ours, "tool"), _names(theirs, "tool")
    fulfilment = ([tool for tool in side if tool not in BEFORE_FULFILMENT] for side in (tools, gold_tools))
    return {
        "exact_match": float(ours == theirs),
        "agent_match": _share(sum(agent in agents for agent in gold_agents), len(gold_agents)),
        "agent_match_ordered": _share(sum(map(str.__eq__, agents, gold_agents)), len(gold_agents)),
        "lcs_tools": _share(_longest_common(tools, gold_tools), len(gold_tools)),
        **_overlap("tool", tools, gold_tools),
        **_overlap("fulfilment", *fulfilment),
        "parameter_match": _parameter_match(ours, theirs),
    }


def _names(lines: Sequence[_Line], kind: str) -> list[str]:
    return [line.name for line in lines if line.kind == kind]


def _share(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def _overlap(prefix: str, names: Sequence[str], gold: Sequence[str]) -> Metrics:
    shared = (Counter(names) & Counter(gold)).total()
    return {
        f"{prefix}_precision": _share(shared, len(names)),
        f"{prefix}_recall": _share(shared, len(gold)),
        f"{prefix}_f1": _share(2 * shared, len(names) + len(gold)),
    }


def _longest_common(names: Sequence[str], gold: Sequence[str]) -> int:
    lengths = [0] * (len(gold) + 1)
    for name in names:
        before = lengths.copy()
        for index, wanted in enumerate(gold):
            lengths[index + 1] = before[index] + 1 if name == wanted else max(lengths[index], before[index + 1])
    return lengths[-1]


def _parameter_match(lines: Sequence[_Line], gold: Sequence[_Line]) -> float:
    """How well the calls' parameters match. Each gold call takes the best call of its name, even one taken before."""

    def matched(wanted: _Line) -> int:
        rivals = (dict(line.arguments) for line in lines if line[:2] == wanted[:2])
        return max((len(rival.items() & wanted.arguments) for rival in rivals), default=0)

    return _share(sum(map(matched, gold)), sum(len(line.arguments) for line in gold))


def _normal(line: str) -> _Line:
    kind, _, text = re.sub(r" ?([.,=]) ?", r"\1", " ".join(line.lower().split())).partition(":")
    name, _, listed = text.partition("(")
    listed, dated, date = listed.removesuffix(")").partition("departure_date=")
    date = re.split(r",\w+=", date)[0]  # it may hold a comma, and the published scores lose what follows it
    pairs = (part.partition("=") for part in [*listed.split(","), dated + date] if "=" in part)
    return _Line(
        kind.strip(), name.strip(), tuple((key.strip(), _value(key, value.strip())) for key, _, value in pairs)
    )


def _value(key: str, value: str) -> str:
    if key == "zip_code":
        return value.removesuffix("-0000")
    if key == "departure_date":
        for form in _DATE_FORMATS:
            with suppress(ValueError):
                return datetime.strptime(value, form).date().isoformat()
    value = value.replace("_", " ")
    with suppress(ValueError, OverflowError):
        return str(round(float(value)))
    return value
