"""`runs`, `show` and `why`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from inherit_mas.cli.options import DEFAULT_STORE, Json, RunName, StoreFile, open_store, store_flag
from inherit_mas.cli.teams import print_search
from inherit_mas.cli.terminal import cell, console, metrics_text, one_line, print_json, print_table, say

if TYPE_CHECKING:
    from inherit_store import Store

_TREES_SHOWN = 10


def runs(store: StoreFile = DEFAULT_STORE, json: Json = False) -> None:
    """List the runs in the store, the latest first."""
    from inherit_mas.report.summary import summarize_runs

    with open_store(store) as opened:
        found = summarize_runs(opened)
    if json:
        return print_json(found)
    rows = (
        [
            *(run[name] for name in ("run_id", "title", "method", "model", "status")),
            f"{run['completed']}/{run['tasks']}",
            metrics_text(run["metrics"], 1),
            *run["tokens"].values(),
        ]
        for run in found
    )
    return print_table(
        ["run", "environment", "method", "model", "status", "tasks", "metric", "spent", "inherited"], rows
    )


def show(
    run: RunName = None,
    task: Annotated[str | None, Argument(metavar="[TASK]", help="A task id or a prefix of one.")] = None,
    store: StoreFile = DEFAULT_STORE,
    json: Json = False,
) -> None:
    """Show how each task's workflow evolved. If you name a task, also show its instructions and critiques."""
    from inherit_mas.cli.tree import lineage_tree
    from inherit_mas.report.ending import ending
    from inherit_mas.report.lineage import task_lineages
    from inherit_mas.report.lookup import find_run, find_task
    from inherit_mas.report.optimization import is_optimization, optimization

    with open_store(store) as opened:
        run_id = find_run(opened, run)
        ended = ending(opened, run_id, store_flag(store))
        if not task and is_optimization(opened, run_id):
            report = optimization(opened, run_id)
            if json:
                return print_json(report | {"ending": ended})
            print_search(report, detailed=True)
            return _print_ending(ended)
        results = _results(opened, run_id)
        ids = [find_task(opened, run_id, task)] if task else [result["task_id"] for result in results]
        lineages = task_lineages(opened, run_id, ids) if json or len(ids) <= _TREES_SHOWN else []
    if json:
        return print_json({"run_id": run_id, "tasks": lineages, "ending": ended})
    for lineage in lineages:
        console().print(lineage_tree(lineage, detailed=task is not None, store_flag=store_flag(store)))
        say()
    if not lineages:
        _print_results(results)
    if not task:
        say(f"One task in full: inherit-mas show {run_id} TASK{store_flag(store)}")
        _print_ending(ended)
    return None


def _print_ending(ended: dict[str, Any] | None) -> None:
    if ended:
        say(f"\n{ended['what']}\n{ended['advice']} {ended['command'] or ''}".rstrip())


def _print_results(results: list[dict[str, Any]]) -> None:
    from inherit_mas.report.export import answer_in

    def present(name: str) -> list[str]:
        return [name] if any(result.get(name) is not None for result in results) else []

    texts, figures = ["output", *present("gold")], ["score", *present("confidence")]

    def line(result: dict[str, Any]) -> list[Any]:
        result = result | {"output": answer_in(result["output"])}
        numbers = (result[name] and round(result[name], 2) for name in figures)
        starts = (one_line(cell(result[name]), 48 // len(texts)) for name in texts)
        return [result["task_id"], result["status"], *numbers, metrics_text(result["metrics"], 2), *starts]

    print_table(["task", "status", *figures, "metrics", *texts], map(line, results))


def _results(store: "Store", run_id: str) -> list[dict[str, Any]]:
    from inherit_store.store import EVERY_ROW

    columns = "COLUMNS('^(task_id|status|score|confidence|metrics|output|gold)$')"  # an older format lacks some
    sql = f"SELECT {columns} FROM results WHERE run_id = ? ORDER BY position"
    return list(store.sql(sql, [run_id], max_rows=EVERY_ROW))


def why(
    candidate: Annotated[str, Argument(help="A candidate id or a prefix of one. `show` lists them.")],
    node: Annotated[str, Argument(help="The id of a node in that candidate's workflow.")],
    store: StoreFile = DEFAULT_STORE,
    json: Json = False,
) -> None:
    """Say why an agent's calls had to be paid for or, if they were reused, which run paid."""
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
        say(f"\nIt inherited {report['inherited_calls']} of its {report['calls']} calls. These paid:")
        columns = ["run", "task", "candidate", "node", "calls", "tokens"]
        print_table(columns, (list(payer.values()) for payer in report["paid_by"]))
