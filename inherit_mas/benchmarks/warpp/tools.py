"""One customer's tools. Those that fulfil a request replay recorded outcomes, so none has a side effect."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from inherit_mas.benchmarks.warpp.descriptions import DESCRIPTIONS, ON_FILE
from inherit_mas.benchmarks.warpp.files import Customer, Intent
from inherit_mas.core.errors import Refusal
from inherit_mas.core.hashing import digest
from inherit_mas.core.schemas import Schema, record
from inherit_mas.core.tool import Observation, Tool
from inherit_mas.extensions.procedures.fields import Field
from inherit_mas.extensions.procedures.procedure import Step

SEND, VERIFY = "send_verification_text", "code_verifier"
TRIES = 3
NOT_RECORDED = "No outcome was recorded for this call. Go on, and give null for any value that it should have given."
_INTEGERS = ("customer_id", "hospital_id", "phone_number", "code")


def fulfilment_tools(customer: Customer, intents: Iterable[Intent]) -> list[Tool]:
    steps = {step.tool: step for intent in intents for step in intent.procedure.steps}
    return [_replaying(step, _outcome(customer, tool)) for tool, step in steps.items()]


def authentication_tools(customer: Customer) -> list[Tool]:
    def send(phone_number: Any) -> str:
        if str(phone_number) != str(customer.phone):
            raise Refusal("that is not the number on file, so no text was sent")
        return f"The text was sent. The customer reads out the code {customer.stated_code}."

    def verify(code: Any, customer_id: Any) -> str:
        if (str(code), str(customer_id)) != (str(customer.code), str(customer.id)):
            raise Refusal("that is not this customer's code")
        return "The code is right."

    facts = [customer.id, customer.phone, customer.code, customer.stated_code]
    return [
        _tool(SEND, "Text a code to the customer's phone.", _parameters(["phone_number"]), send, facts),
        _tool(
            VERIFY, "Check the code that the customer reads out.", _parameters(["code", "customer_id"]), verify, facts
        ),
    ]


def tries(calls: Sequence[Observation]) -> list[Observation]:
    return [call for call in calls if call.tool == VERIFY]


def authenticated(calls: Sequence[Observation]) -> bool:
    """Whether the calls show a passed code check. Guesses past the limit count for nothing, even within one turn."""
    return any(not call.failed for call in tries(calls)[:TRIES])


def _outcome(customer: Customer, tool: str) -> Any:
    if tool in ON_FILE:
        return {part: customer.profile.get(part) for part in ON_FILE[tool]}
    return customer.outcomes.get(tool, NOT_RECORDED)


def _replaying(step: Step, outcome: Any) -> Tool:
    from_outcomes = [name for name, value in step.arguments.items() if isinstance(value, Field) and value.tool]
    parameters = _parameters(step.arguments, optional=from_outcomes)
    return _tool(step.tool, DESCRIPTIONS[step.tool], parameters, lambda **_: outcome, outcome)


def _tool(name: str, description: str, parameters: Schema, function: Callable[..., Any], data: Any) -> Tool:
    return Tool(name=name, description=description, parameters=parameters, function=function, fingerprint=digest(data))


def _parameters(names: Iterable[str], optional: Sequence[str] = ()) -> Schema:
    def kind(name: str) -> str:
        return "integer" if name in _INTEGERS else "number" if name.endswith(("_amount", "_fee")) else "string"

    schema = record(**{name: {"type": kind(name)} for name in names})
    return schema | {"required": [name for name in schema["properties"] if name not in optional]}
