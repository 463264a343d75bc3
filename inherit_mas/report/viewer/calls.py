"""Calls as the pages show them: what they cost, who paid, and the tool calls that were never run."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile

from inherit_mas.report import costs
from inherit_mas.report.viewer.scope import Row, Scope, only
from inherit_store.tables import Call

COSTS = f"""
{costs.SPENT} AS spent, {costs.INHERITED} AS inherited, {costs.WITHIN_RUN} AS within,
{costs.FROM_EARLIER_RUNS} AS earlier, {costs.SPENT_USD} AS usd
"""
"""Sums over a group of `calls`. What was inherited was paid for `within` the run or by an `earlier` one."""
NO_COSTS: Row = dict.fromkeys(["spent", "inherited", "within", "earlier", "usd"], 0)

_UNREADABLE = ("vector", "tokens")
"""The parts of a reply that are long lists of numbers."""


def shown_call(scope: Scope, call: Row, sources: Mapping[str, Call]) -> Row:
    """Prepare a call of `requests.rebuilt` for a page, replacing long values with their numbers in `scope.values`.

    `sources` has the call that paid for it.
    """
    source, reply = sources.get(call["source_call_id"]), call["reply"]
    if isinstance(reply, dict):
        reply = {name: part for name, part in reply.items() if name not in _UNREADABLE}
    return {
        **only(call, "node_id", "role", "step", "name", "inherited", "error"),
        **call["usage"],
        "seconds": round(call["seconds"], 2),
        "source": source and _payer(scope, source),
        "setup": scope.values.number(call["setup"]),
        "messages": [scope.values.number(message) for message in call["messages"]],
        "reply": scope.values.number(reply),
    }


def _payer(scope: Scope, source: Call) -> Row:
    place = only(vars(source), "run_id", "task_id", "candidate_id", "node_id", "role")
    return place | {"at": str(source.created_at), "absence": scope.absence(source.run_id)}


def refused_calls(calls: Sequence[Row]) -> Iterator[Row]:
    """The tool calls that a candidate's nodes asked for and that were not run, as when the tool does not exist.

    They have no row. But each took a step, and the node's next request ends with the error that it was given.
    """
    booked = {(call["node_id"], call["step"]): call for call in calls if call["node_id"]}
    for (node_id, step), call in booked.items():
        said = [message for message in call["messages"] if message.get("role", "user") != "user"]
        results = list(takewhile(lambda message: message["role"] == "tool", reversed(said)))[::-1]
        asked = said[-len(results) - 1]["tool_calls"] if results else []
        for own_step, (request, result) in enumerate(zip(asked, results, strict=False), step - len(results)):
            if (node_id, own_step) not in booked and result["content"].startswith("Error: "):
                function = {part: request["function"].get(part) for part in ("name", "arguments")}
                yield function | {"node_id": node_id, "step": own_step, "error": result["content"]}
