"""Does the designer learn which team a task needs? Measured on a synthetic store, with the real encoder.

python -m experiments.designer_quality [--seeds N] [--paper-schedule] [--out FILE]
"""

import argparse
import json
import shutil
import time
from collections.abc import Sequence
from math import ceil
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from experiments.designer_store import NEEDS, POOL, TEAMS, TwoKinds, fill, questions
from inherit_mas.core.workflow.graph import Grammar
from inherit_mas.core.workflow.roles import Role
from inherit_mas.extensions.designer import file, load_designer
from inherit_mas.extensions.designer.designer import Designer, decode
from inherit_mas.extensions.designer.successes import Success, read_successes
from inherit_mas.extensions.designer.topology import Topology
from inherit_mas.extensions.designer.training import BATCH, REPLAYED_SHARE, Stage, Training
from inherit_mas.models.encoder import Encoder, Vector
from inherit_store import Store

UNSEEN = questions(seen=False, each=5)
SAMPLES = range(3)
GRAMMAR = Grammar(POOL, [])
STAND_INS = {
    "calculator": Role("accountant", "adds, multiplies and divides numbers"),
    "checker": Role("auditor", "verifies the computations"),
    "historian": Role("archivist", "knows what happened where, long ago"),
    "critic": Role("reviewer", "points out errors and omissions"),
}
POET = Role("poet", "writes verses that rhyme")


class TaskBlind(Encoder):
    """The ablation: every task's embedding is zeros, in training and afterwards. Roles keep theirs."""

    def __call__(self, text: str) -> Vector:
        vector = super().__call__(text)
        return np.zeros_like(vector) if text in TwoKinds.kinds or text in UNSEEN else vector


def measure(folder: Path, seeds: int = 1, *, paper_schedule: bool = False) -> list[dict[str, Any]]:
    """A row of figures for each seed. Leaves the store and the last `designer.safetensors` in the folder."""
    fill(folder / "inherit.duckdb")
    with Store(folder / "inherit.duckdb") as store:
        successes = read_successes(store, 90, roles=POOL)
    rows = []
    for seed in range(seeds):
        row = _trained(successes, seed, folder / "designer.safetensors")
        row["without the task embedding"] = _variant(Training(successes, blind := TaskBlind(), seed), blind)
        if paper_schedule:
            training = Training(successes, encoder := Encoder(), seed)
            first, second = len(training.dense), len(training.lean) + REPLAYED_SHARE * len(training.dense)
            training.schedule = (
                Stage(100 * ceil(first / BATCH), 1e-4, 1e-4),
                Stage(200 * ceil(second / BATCH), 5e-5, 5e-5),
            )
            row["with the paper's schedule"] = _variant(training, encoder)
        rows.append(row)
    return rows


def _trained(successes: Sequence[Success], seed: int, path: Path) -> dict[str, Any]:
    started, started_cpu = time.perf_counter(), time.process_time()
    training = Training(successes, encoder := Encoder(), seed)
    first, second = training.first_stage(), training.second_stage()
    file.write(second, path)
    seconds = {"wall": time.perf_counter() - started, "CPU": time.process_time() - started_cpu}

    designer, times, workflows = load_designer(path), [], []
    for text in UNSEEN:
        for sample in SAMPLES:
            started = time.perf_counter()
            workflows.append(designer.design(text, GRAMMAR, sample))
            times.append(1000 * (time.perf_counter() - started))

    return {
        "workflows learned from": len(successes),
        "seconds to train": seconds,
        "ms a design": {"first": times[0], "median": median(times), "95th percentile": np.percentile(times, 95)},
        "samples": len(workflows),
        "valid": mean(GRAMMAR.problem(workflow) is None for workflow in workflows),
        "after stage one": _designs(first, encoder),
        "after stage two": _designs(second, encoder),
        "new role chosen": {
            "a like one, in a specialist's place": _chosen(designer, STAND_INS, replacing=True),
            "a poet, in a specialist's place": _chosen(designer, dict.fromkeys(STAND_INS, POET), replacing=True),
            "a like one, beside the specialist": _chosen(designer, STAND_INS, replacing=False),
        },
    }


def _chosen(designer: Designer, newcomers: dict[str, Role], *, replacing: bool) -> float:
    """The share of samples that have the newcomer, for each specialist in turn, on the tasks that need it."""
    found = []
    for specialist, newcomer in newcomers.items():
        pool = [role for role in (*POOL, newcomer) if not (replacing and role.name == specialist)]
        texts = [text for text, kind in UNSEEN.items() if specialist in NEEDS[kind]]
        found += [newcomer.name in Topology.of(designer.design(text, Grammar(pool, []), 0)).roles for text in texts]
    return mean(found)


def _variant(training: Training, encoder: Encoder) -> dict[str, float]:
    training.first_stage()
    return _designs(training.second_stage(), encoder)


def _designs(trained: file.Trained, encoder: Encoder) -> dict[str, float]:
    pool = {role.name: encoder.role(role.name, role.description) for role in POOL}
    random, likeliest, sampled = np.random.default_rng(0), [], []
    for text, kind in UNSEEN.items():
        given = trained.network, trained.card.bounds, encoder(text), pool
        likeliest.append((decode(*given, None), kind))
        sampled += [(decode(*given, random), kind) for _ in SAMPLES]
    return {
        "right, likeliest": mean(team in TEAMS[kind] for team, kind in likeliest),
        "right, sampled": mean(team in TEAMS[kind] for team, kind in sampled),
        "nodes, sampled": mean(len(team.roles) for team, _ in sampled),
        "edges, sampled": mean(len(team.edges) for team, _ in sampled),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1, help="how many trainings")
    parser.add_argument("--paper-schedule", action="store_true", help="also train at the paper's rates and epochs")
    parser.add_argument("--out", type=Path, help="keep the last designer in this file")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        figures = measure(Path(scratch), arguments.seeds, paper_schedule=arguments.paper_schedule)
        if arguments.out:
            shutil.copy(Path(scratch, "designer.safetensors"), arguments.out)
    print(json.dumps(json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 3)), indent=2))
