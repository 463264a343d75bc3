"""`optimize` on a task that is not classification: HotpotQA, with each file's paragraphs pooled.

    python -m experiments.optimize_hotpotqa --data FOLDER [--rounds 1] [--test 100]

FOLDER holds train_sample.json, for the search, and dev_distractor.json, whose first questions are the test rows.
With the store of `experiments.answers`, it inherits the calls that both make.
"""

import argparse
from pathlib import Path

from experiments.plan_checks import print_table
from inherit_mas import optimize
from inherit_mas.benchmarks.hotpotqa.environment import HotpotQA
from inherit_mas.benchmarks.hotpotqa.questions import read_questions
from inherit_mas.retrieval import Corpus

VAL, TRAIN = slice(50, 60), slice(60, 70)


def pooled(path: Path, *parts: slice) -> list[HotpotQA]:
    """An environment for each part of the file's questions. All search the whole file's paragraphs."""
    questions = list(read_questions([path]))
    corpus = Corpus.in_memory(paragraph for question in questions for paragraph in question.context or ())
    return [HotpotQA(path, questions[part], corpus) for part in parts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--test", type=int, default=100, help="the number of test rows")
    parser.add_argument("--model", default="local/HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--store", default="answers.duckdb")
    given = parser.parse_args()
    train, val = pooled(given.data / "train_sample.json", TRAIN, VAL)
    [test] = pooled(given.data / "dev_distractor.json", slice(given.test))
    found = optimize(train, val=val, test=test, metric="f1", rounds=given.rounds, model=given.model, store=given.store)
    columns = ["round", "change", "status", "val_metric", "tokens_per_task"]
    print_table(columns, ([str(team[column]) for column in columns] for team in found.teams))
    print(f"First: {found.first}\nBest: {found.best}\n{found.verdict}")


if __name__ == "__main__":
    main()
