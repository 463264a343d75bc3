"""What `optimize` found, in the terminal."""

from typing import Any

from inherit_mas.cli.terminal import cell, dollars, figure, one_line, print_table, say

_LABELS_SHOWN = 10


def print_search(report: dict[str, Any], *, detailed: bool) -> None:
    """Print what a search found. With `detailed`, add every team that was tried, and the best team's nodes."""
    from inherit_mas.core.workflow.graph import Workflow
    from inherit_mas.report.optimization import cost_column

    teams = report["teams"]
    say(f"Run {report['run_id']} {report['status']}{': ' + report['message'] if report['message'] else ''}\n")
    if not teams:
        return
    if detailed:
        rounds = {team["team_id"]: team["round"] for team in teams}
        rows = (
            [
                t["round"],
                rounds.get(t["parent_id"]),
                one_line(t["change"], 48),
                t["status"],
                t["val_rows"],
                figure(t["val_metric"]),
                _tokens(t),
                t["won"],
                t["lost"],
            ]
            for t in teams
        )
        print_table(["round", "parent", "change", "status", "val rows", "val", "tokens a task", "won", "lost"], rows)
        say()
    names = ("old", "new") if teams[0]["origin"] == "old" else ("first", "best")
    ends = list(zip(names, (report["first"], report["best"]), strict=True))
    rows = ([name, t["round"], figure(t["val"]), figure(t["test"]), _tokens(t), _price(t)] for name, t in ends)
    print_table(["team", "round", f"val {report['metric']}", "test", "tokens a task", "per 1,000 tasks"], rows)
    if stages := report["stages"]:
        rows_used = "validation rows" if report["best"]["test"] is None else "test rows (the costs above are on val)"
        say(f"\nIts stages, on the {rows_used}:")
        rows = (
            [
                s["model"] or s["node"],
                cell(s["threshold"]),
                f"{s['share']:.0%}",
                figure(s["metric"]),
                _tokens(s),
                _price(s),
                "-" if s["cost_share"] is None else f"{s['cost_share']:.0%}",
            ]
            for s in stages
        )
        print_table(
            ["stage", "answers from", "of the rows", "right", "tokens a task", "per 1,000 tasks", "of the cost"], rows
        )
    if fields := report["fields"]:
        say("\nThe best team by field, the weakest first:")
        print_table(
            ["field", "val", "test"],
            ([one_line(f["field"], 40), figure(f["val"]), figure(f["test"])] for f in fields),
        )
    if labels := report["labels"][: None if detailed else _LABELS_SHOWN]:
        say("\nThe best team on the rows of each label, the weakest first:")
        rows = (
            [one_line(r["label"], 40), r["val_rows"], figure(r["val"]), r["test_rows"], figure(r["test"])]
            for r in labels
        )
        print_table(["label", "val rows", "val", "test rows", "test"], rows)
    if confusions := report["confusions"][:_LABELS_SHOWN]:
        say("\nThe labels that it confuses most, on the validation and test rows:")
        rows = ([one_line(c["gold"], 48), one_line(c["output"], 48), c["rows"]] for c in confusions)
        print_table(["gold", "output", "rows"], rows)
    say(f"\n{report['verdict']}")
    frontier = [team for name in report["frontier"] for team in teams if team["team_id"] == name]
    cost = cost_column(teams)
    if cheaper := [team for team in frontier if team[cost] < (report["best"][cost] or 0)]:
        price = "{price} for 1,000 tasks" if cost == "usd_per_task" else "{tokens} tokens"
        costs = (price.format(price=_price(team), tokens=_tokens(team)) for team in cheaper)
        listed = (f"round {t['round']} ({figure(t['val_metric'])}, {c})" for t, c in zip(cheaper, costs, strict=True))
        say(f"Cheaper, and beaten by no team on both quality and cost: {'; '.join(listed)}.")
    if detailed:
        say("\nThe best team:")
        for node in Workflow.model_validate(teams[report["best"]["round"]]["workflow"]).nodes:
            examples = f"{node.examples.count} {node.examples.pick} examples" if node.examples else ""
            reads = node.inputs and f"reads {', '.join(node.inputs)}"
            sure = node.threshold and f"answers from a confidence of {node.threshold:g}"
            facts = "; ".join(filter(None, [reads or "", ", ".join(node.tools), examples, node.model, sure or ""]))
            say(f"  {node.id}{f' ({facts})' if facts else ''}: {one_line(node.instruction, 2000)}")


def _tokens(team: dict[str, Any]) -> str:
    return "-" if team["tokens_per_task"] is None else f"{team['tokens_per_task']:,.0f}"


def _price(team: dict[str, Any]) -> str:
    return dollars(team["usd_per_task"] and 1000 * team["usd_per_task"])
