"""`optimize` beside GEPA and DSPy, on ten easily confused intents of Banking77 (Casanueva et al., 2020).

    python -m experiments.optimize_quality --data FOLDER [--budget 60000] [--only NAME]...

FOLDER holds train.csv and test.csv. It takes hours on the embedded 3B model. Each arm's predictions are added to
--results when it ends, and an arm that is there already is not run again. optimize_quality.json, beside this file,
holds those of docs/results.md.
"""

import argparse
import json
import random
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from experiments.counting_proxy import counted
from experiments.peers import PEERS, Labelled, Problem, classify_all
from experiments.plan_checks import print_table
from inherit_mas import Store, optimize
from inherit_mas.data import read_table
from inherit_mas.models import client
from inherit_mas.report.bootstrap import interval

INTENTS = [
    "pending_top_up",
    "top_up_failed",
    "top_up_reverted",
    "pending_transfer",
    "failed_transfer",
    "declined_transfer",
    "transfer_timing",
    "transfer_not_received_by_recipient",
    "balance_not_updated_after_bank_transfer",
    "beneficiary_not_allowed",
]
BRIEF = "Classify a bank customer's message by its intent."
TRAIN, VAL, TEST = 10, 5, 10
"""Rows of each intent."""
FIRST, BY_WORDS, OURS = "our first team", "our best team without embeddings", "our best team"
SEARCHES: dict[str, dict[str, Any]] = {FIRST: {"rounds": 0}, BY_WORDS: {}, OURS: {"embeddings": "local"}}
TEAM_COLUMNS = ("change", "status", "val_rows", "val_metric", "tokens_per_task")

Arm = dict[str, Any]


def sample(path: Path, *sizes: int) -> list[list[Labelled]]:
    """Separate, shuffled samples with so many rows of each intent."""
    rng, rows = random.Random(0), [(r["text"].strip(), r["category"]) for r in read_table(path, ["text", "category"])]
    pools = [rng.sample([row for row in rows if row[1] == intent], sum(sizes)) for intent in INTENTS]
    parts = [[pool.pop() for pool in pools for _ in range(size)] for size in sizes]
    return [rng.sample(part, len(part)) for part in parts]


def ours(name: str, problem: Problem, test: Sequence[Labelled], model: str, store: Store) -> Arm:
    """The search gets no test rows, so its whole budget is for searching, as the peers' is."""
    train, val = ([{"task": text, "answer": label} for text, label in rows] for rows in (problem.train, problem.val))
    settings: dict[str, Any] = {"brief": problem.brief, "model": model, "budget_tokens": problem.budget} | SEARCHES[
        name
    ]
    found = optimize(train, val=val, test=0, store=store, **settings)
    if problem.proxy.tokens != found.ledger["spent_tokens"]:
        raise RuntimeError("the server and the books disagree")
    [[cold]] = store.sql("SELECT sum(cold_tokens) FROM savings WHERE run_id = ?", [found.run_id]).rows
    teams = [{key: team[key] for key in TEAM_COLUMNS} for team in found.teams]
    return tested(problem, found.team.run, test, 0 if name == FIRST else cold) | {"teams": teams}


def tested(problem: Problem, classify: Any, test: Sequence[Labelled], search_tokens: int) -> Arm:
    before = problem.proxy.tokens
    predictions = classify_all(classify, [text for text, _ in test])
    right = "".join(str(int(said == label)) for said, (_, label) in zip(predictions, test, strict=True))
    unreadable = sum(said not in INTENTS for said in predictions)
    each = (problem.proxy.tokens - before) / len(test)
    return {"right": right, "unreadable": unreadable, "search_tokens": search_tokens, "tokens_per_task": each}


def report(arms: dict[str, Arm]) -> None:
    def row(name: str, arm: Arm) -> list[str]:
        right = list(map(int, arm["right"]))
        gaps = [int(a) - b for a, b in zip(arms.get(OURS, arm)["right"], right, strict=True)]
        lead = "" if name == OURS or OURS not in arms else "{:+.2f} [{:+.2f}, {:+.2f}]".format(*interval(gaps))
        return [name, f"{fmean(right):.2f}", lead, f"{arm['search_tokens']:,}", f"{arm['tokens_per_task']:,.0f}"]

    header = ["", "Accuracy", "Our best team's lead", "Tokens to search", "Tokens a task"]
    print_table(header, (row(name, arms[name]) for name in (*SEARCHES, *PEERS) if name in arms))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--budget", type=int, default=60_000)
    parser.add_argument("--model", default="local/HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--only", action="append", choices=[*SEARCHES, *PEERS])
    parser.add_argument("--store", help="keeps our search, so that it can go on after a stop")
    parser.add_argument("--results", type=Path, default=Path("optimize_quality.json"))
    given = parser.parse_args()
    (train, val), (test,) = sample(given.data / "train.csv", TRAIN, VAL), sample(given.data / "test.csv", TEST)
    client.litellm()  # before a peer imports it, which would fetch a price list
    arms: dict[str, Arm] = json.loads(given.results.read_text()) if given.results.exists() else {}
    for name in (name for name in given.only or (*SEARCHES, *PEERS) if name not in arms):
        with counted(given.model) as proxy, TemporaryDirectory() as folder:
            problem = Problem(BRIEF, train, val, given.budget, proxy)
            if name in SEARCHES:
                with Store(given.store or Path(folder, "search.duckdb"), create=True) as store:
                    arms[name] = ours(name, problem, test, given.model, store)
            else:
                classify = PEERS[name](problem)
                arms[name] = tested(problem, classify, test, proxy.tokens)
        given.results.write_text(json.dumps(arms, indent=1) + "\n")
    report(arms)


if __name__ == "__main__":
    main()
