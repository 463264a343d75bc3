"""How indexing grows with the corpus, and how much of HotpotQA's evidence one search finds.

Run as `python -m experiments.indexing [SIZE ...]`. It exits with 1 if a target is missed.
"""

import argparse
import random
import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path
from string import ascii_lowercase
from typing import NamedTuple

import orjson

from inherit_mas.benchmarks.hotpotqa.files import find_questions
from inherit_mas.benchmarks.hotpotqa.questions import read_questions
from inherit_mas.core.errors import InputError
from inherit_mas.retrieval import Corpus, build_index, open_index, read_paragraphs

SIZES = (250_000, 500_000, 1_000_000)
VOCABULARY = 2_000_000
MAX_PEAK_MB = 1_000
MAX_SLOWDOWN = 1.5
"""Of the CPU time a paragraph takes, from the first size to the last."""
MIN_RECALL = 0.73


class Cost(NamedTuple):
    paragraphs: int
    seconds: float
    cpu_seconds: float
    peak_mb: float
    disk_mb: float
    search_ms: float


def write_corpus(path: Path, size: int) -> None:
    """A BEIR file of 48-word paragraphs whose words follow Zipf's law, as a language's do."""
    chance = random.Random(0)
    spellings: dict[int, str] = {}
    words = []
    for _ in range(min(VOCABULARY, 48 * size)):
        rank = int(VOCABULARY ** chance.random())
        if rank not in spellings:
            spellings[rank] = "".join(chance.choices(ascii_lowercase, k=2 + len(str(rank))))
        words.append(spellings[rank])

    def phrase(length: int) -> str:
        return " ".join(chance.choices(words, k=length)).capitalize()

    with path.open("wb") as file:
        for number in range(size):
            entry = {"_id": number, "title": phrase(3), "text": f"{phrase(16)}. {phrase(16)}. {phrase(16)}."}
            file.write(orjson.dumps(entry) + b"\n")


def measure_build(source: Path, out: Path) -> Cost:
    start, cpu_start = time.perf_counter(), time.process_time()
    summary = build_index(source, out)
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    disk = sum(path.stat().st_size for path in out.rglob("*") if path.is_file())
    corpus = open_index(out)
    waits = []
    for paragraph in islice(read_paragraphs(source), 50):
        start = time.perf_counter()
        corpus.search(paragraph.sentences[0])
        waits.append(time.perf_counter() - start)
    return Cost(summary.paragraphs, seconds, cpu_seconds, peak / 1e6, disk / 1e6, statistics.median(waits) * 1e3)


def cost_of(size: int) -> Cost:
    """Each step has a process of its own, so that the peak is the build's alone."""
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, max_tasks_per_child=1) as processes:
        source = Path(folder, "corpus.jsonl")
        processes.submit(write_corpus, source, size).result()
        return processes.submit(measure_build, source, Path(folder, "index")).result()


def pooled_recall(data: Path | None = None) -> float:
    """The share of gold paragraphs among the top five for the question, over all the dev questions' own."""
    questions = list(read_questions(find_questions(data, train=False)))
    corpus = Corpus.in_memory(paragraph for question in questions for paragraph in question.context or ())
    found: list[bool] = []
    for question in questions:
        titles = {paragraph.title for paragraph in corpus.search(question.question)}
        found += [title in titles for title in dict(question.supporting_facts or ())]
    return statistics.fmean(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=SIZES, help="paragraphs to index")
    costs = []
    print(*(f"{name:>12}" for name in Cost._fields))
    for size in sorted(parser.parse_args().sizes):
        costs.append(cost_of(size))
        print(f"{size:12,}", *(f"{value:12.1f}" for value in costs[-1][1:]), flush=True)
    first, last = (cost.cpu_seconds / cost.paragraphs for cost in (costs[0], costs[-1]))
    print(f"CPU time a paragraph, largest over smallest: {last / first:.2f}")
    try:
        recall = pooled_recall()
    except InputError as error:
        sys.exit(str(error))
    print(f"pooled recall in the top 5: {recall:.1%}")
    if max(cost.peak_mb for cost in costs) > MAX_PEAK_MB or last / first > MAX_SLOWDOWN or recall < MIN_RECALL:
        sys.exit("a target was missed")


if __name__ == "__main__":
    main()
