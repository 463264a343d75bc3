"""`why`."""

from typing import Annotated

from typer import Argument

from inherit_mas.cli.options import DEFAULT_STORE, Json, StoreFile, open_store
from inherit_mas.cli.terminal import one_line, print_json, print_table, say


def why(
    candidate: Annotated[str, Argument(help="A candidate id or a prefix of one. `show` lists them.")],
    node: Annotated[str, Argument(help="A node of its workflow.")],
    store: StoreFile = DEFAULT_STORE,
    json: Json = False,
) -> None:
    """Say why a node ran live, or who paid for it if it was inherited."""
    from inherit_mas.report.lookup import find_candidate
    from inherit_mas.report.why import explain_node

    with open_store(store) as opened:
        report = explain_node(opened, find_candidate(opened, candidate), node)
    if json:
        print_json(report)
        return
    say(report["summary"])
    if error := report.get("earlier_error"):
        say(f"The failure: {one_line(error, 300)}")
    for difference in report["differences"]:
        say("\n  ".join([f"\n{difference['part']}", *difference["diff"]]))
    if report["paid_by"]:
        inherited = sum(payer["calls"] for payer in report["paid_by"])
        say(f"\nIt inherited {inherited} of its {report['calls']} calls, from:")
        columns = ["run", "task", "candidate", "node", "calls", "tokens"]
        print_table(columns, (list(payer.values()) for payer in report["paid_by"]))
