"""Does the search find planted improvements, and what do racing and inheritance save? The model is a script.

python -m experiments.optimize_search [--seeds 10] [--rounds 30] [--val 100]
"""

import argparse
from contextlib import nullcontext
from statistics import fmean
from typing import Any
from unittest.mock import patch

from experiments import planted_model
from experiments.plan_checks import print_table
from inherit_mas import optimize
from inherit_mas.optimizer import loop
from inherit_mas.optimizer.search import Search
from inherit_mas.optimizer.trial import Status, Trial
from inherit_mas.testing import ScriptedModel


async def _on_every_row(search: Search, child: Trial) -> Status:
    if not child.proposal.workflow:
        return "failed"
    await search.evaluate(child, search.split.val)
    return "validated"


def search(seed: int, rounds: int, val: int, *, racing: bool) -> dict[str, float]:
    """Without `racing`, every child runs on every validation row, and nothing is inherited."""
    rows = planted_model.rows(100 + val, seed)
    settings: dict[str, Any] = {"seed": seed, "rounds": rounds, "reuse": "all" if racing else "off"}
    with ScriptedModel(planted_model.script) as model:
        with nullcontext() if racing else patch.object(loop, "_try", _on_every_row):
            found = optimize(
                rows[val:], val=rows[:val], test=0, model=model.name, store=":memory:", progress=False, **settings
            )
        tokens, fresh = model.tokens, planted_model.rows(200, 1000 + seed)
        accuracy = fmean(found.team.run(row["task"]) == row["answer"] for row in fresh)
    return {"found": len(planted_model.properties(found.team.workflow)), "accuracy": accuracy, "tokens": tokens}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name, default in ("seeds", 10), ("rounds", 30), ("val", 100):
        parser.add_argument(f"--{name}", type=int, default=default)
    given, lines = parser.parse_args(), []
    for name, racing in ("racing and inheritance", True), ("every child on every row", False):
        runs = [search(seed, given.rounds, given.val, racing=racing) for seed in range(given.seeds)]
        found, accuracy, tokens = ([run[figure] for run in runs] for figure in ("found", "accuracy", "tokens"))
        most = len(planted_model.PLANTED) * given.seeds
        lines.append([name, f"{sum(found)} of {most}", f"{fmean(accuracy):.3f}", f"{fmean(tokens):,.0f}"])
    print_table(["Search", "Improvements found", "The winner's accuracy on new rows", "Tokens"], lines)


if __name__ == "__main__":
    main()
