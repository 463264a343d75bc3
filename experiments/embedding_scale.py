"""Time and memory of a search that embeds many rows and fits a classifier, and of the same search again.

    python -m experiments.embedding_scale 10000
    python -m experiments.embedding_scale 100000

The embedding model is a script with vectors of 128 numbers, so this is the engine's own cost.
"""

import argparse
import random
import resource
import string
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from inherit_mas import optimize
from inherit_mas.testing import ScriptedModel

LABELS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", type=int)
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_lowercase, k=6)) for _ in range(5000)]
    rows = [
        {"task": " ".join([words[number % LABELS], *rng.sample(words, 8)]), "answer": words[number % LABELS]}
        for number in range(parser.parse_args().rows)
    ]
    with ScriptedModel() as model, TemporaryDirectory() as folder:
        for turn in ("first", "again"):
            started, model.embedded = time.process_time(), []
            optimize(rows, model=model.name, embeddings=model.name, rounds=1, store=Path(folder, "s.duckdb"))
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(f"{turn}: {len(model.embedded):,} embedded, {time.process_time() - started:.0f} s, {peak:,.0f} MB")


if __name__ == "__main__":
    main()
