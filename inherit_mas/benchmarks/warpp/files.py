"""Reading the procedures and the customers from the benchmark's folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from inherit_mas.benchmarks.warpp.descriptions import DESCRIPTIONS
from inherit_mas.core.errors import InputError
from inherit_mas.data import Record, data_folder, read_json, read_records
from inherit_mas.extensions.procedures.procedure import Procedure
from inherit_mas.extensions.procedures.reading import read_procedure

DOMAINS = {
    "banking": ("SimpleBanking", ("update_address", "withdraw_retirement_funds")),
    "flights": ("IntermediateFlights", ("book_flight", "cancel_flight")),
    "hospital": ("ComplexHospital", ("process_payment",)),
}
"""The folder of each one's procedures, and its intents."""


@dataclass(frozen=True)
class Intent:
    """A kind of request, with the procedure that serves it, both as written and as read."""

    name: str
    written: Mapping[str, Any]
    procedure: Procedure


@dataclass(frozen=True)
class Customer:
    """One WARPP task: a customer's request, profile and answers, and the recorded outcomes of tools."""

    id: int
    domain: str
    offered: Mapping[str, Intent]
    """All the intents of the domain."""
    intent: Intent
    request: str
    profile: Mapping[str, Any]
    """What is on file, but for the right code."""
    answers: Mapping[str, Any]
    """What the customer would say if asked, but for the phone and the code."""
    outcomes: Mapping[str, Any]
    phone: int
    stated_phone: int
    code: int
    stated_code: int


class _Said(BaseModel, extra="allow"):
    first_utterance: str
    mobile_phone_number: int
    authenticator_code: int


class _Secret(BaseModel):
    authenticator_code: int


class _Contact(BaseModel):
    mobile_phone_number: int


class _Record(BaseModel, extra="allow"):
    customer_id: int
    agent_sequence: list[str] = Field(min_length=1, max_length=1)
    authenticator_api: _Secret
    contact_info: _Contact
    user_provided_info: _Said
    dynamic_results: dict[str, Any]


def read_customers(data: Path | None, domains: Sequence[str]) -> dict[str, Customer]:
    """The customers of these domains by task id, which is the customer's id."""
    wanted = {name.strip().lower() for name in domains} or set(DOMAINS)
    if unknown := sorted(wanted.difference(DOMAINS)):
        raise InputError(f"warpp has no domain {unknown[0]!r}; choose from {', '.join(DOMAINS)}")
    folder = data or data_folder() / "warpp"
    if not (folder / "test_data").is_dir() and (folder / "warpp").is_dir():
        folder /= "warpp"
    customers: dict[str, Customer] = {}
    for domain in filter(wanted.__contains__, DOMAINS):
        place, names = DOMAINS[domain]
        offered = {name: _intent(name, _file(folder, f"test_data/{place}/{name}/full_workflow.json")) for name in names}
        for record in read_records(_file(folder, f"output/dynamic_results/gpt/react/{domain}_final.json")):
            customer = _customer(record, domain, offered)
            if customers.setdefault(str(customer.id), customer) is not customer:
                raise record.error(f"a second customer has the id {customer.id}; keep one")
    return customers


def _file(folder: Path, name: str) -> Path:
    if not (folder / name).exists():
        remedy = "Run `inherit-mas data get warpp`, or name the folder with --data"
        raise InputError(f"{folder} does not hold WARPP's {name}. {remedy}")
    return folder / name


def _intent(name: str, path: Path) -> Intent:
    written = read_json(path)
    try:
        procedure = read_procedure(written)
    except InputError as error:
        raise InputError(f"{path}, {error}") from None
    if unknown := [tool for tool in procedure.tools if tool not in DESCRIPTIONS]:
        raise InputError(f"{path}: {unknown[0]} is not one of WARPP's tools")
    return Intent(name, written, procedure)


def _customer(record: Record, domain: str, offered: Mapping[str, Intent]) -> Customer:
    read = record.parse(_Record)
    [intent], said = read.agent_sequence, read.user_provided_info
    if intent not in offered:
        raise record.error(f"{domain} has no intent {intent!r}; choose from {', '.join(offered)}")
    return Customer(
        id=read.customer_id,
        domain=domain,
        offered=offered,
        intent=offered[intent],
        request=said.first_utterance,
        profile={"customer_id": read.customer_id, **(read.model_extra or {})},
        answers=said.model_extra or {},
        outcomes=_real(read.dynamic_results),
        phone=read.contact_info.mobile_phone_number,
        stated_phone=said.mobile_phone_number,
        code=read.authenticator_api.authenticator_code,
        stated_code=said.authenticator_code,
    )


def _real(outcomes: Mapping[str, Any]) -> dict[str, Any]:
    """Filter the recorded outcomes. Placeholders go, and so do authentication's, which hold a dump of an agent."""
    return {
        tool: {key: v for key, v in outcome.items() if key != "tool_called"} if isinstance(outcome, dict) else outcome
        for tool, outcome in outcomes.items()
        if tool in DESCRIPTIONS and not (isinstance(outcome, dict) and outcome.get("tool_called") is False)
    }
