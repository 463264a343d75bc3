"""How reading and indexing for `--docs` grow with the number of documents.

Run as `python -m experiments.documents [COUNT ...]`. It exits with 1 if they grow faster than the input.
"""

import argparse
import random
import resource
import sys
import tempfile
import textwrap
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from string import ascii_lowercase
from typing import NamedTuple

from inherit_mas.retrieval import Corpus, read_paragraphs
from tests.retrieval import samples

COUNTS = (100, 1_000)
PAGES = 3
MAX_SLOWDOWN = 1.5
"""Of the CPU time and the memory that a document takes, from the first count to the last."""


class Cost(NamedTuple):
    paragraphs: int
    cpu_seconds: float
    added_mb: float


def write_documents(folder: Path, count: int) -> None:
    """PDF, Word, HTML and Chinese text files in turn. A page is a heading and six paragraphs of 60 words."""
    chance = random.Random(0)
    english = ["".join(chance.choices(ascii_lowercase, k=chance.randint(2, 9))) for _ in range(20_000)]
    chinese = [chr(0x4E00 + chance.randrange(3_000)) + chr(0x4E00 + chance.randrange(3_000)) for _ in english]

    def page(words: list[str], space: str, stop: str) -> list[str]:
        sentences = [space.join(chance.choices(words, k=15)).capitalize() + stop for _ in range(24)]
        return [space.join(sentences[start : start + 4]) for start in range(0, 24, 4)]

    def printed(texts: list[str]) -> str:
        lines = "\n\n".join(textwrap.fill(text, 90) for text in texts)
        return str(samples.text("Heading", y=750, size=16) + samples.text(lines))

    for number in range(count):
        suffix = ("pdf", "docx", "html", "txt")[number % 4]
        pages = [page(chinese, "", "\u3002") if suffix == "txt" else page(english, " ", ".") for _ in range(PAGES)]
        if suffix == "pdf":
            content = samples.pdf(*map(printed, pages))
        elif suffix == "docx":
            heading = samples.paragraph("Heading", "Heading1")
            content = samples.docx(*(heading + "".join(map(samples.paragraph, texts)) for texts in pages))
        elif suffix == "html":
            content = "".join("<p>".join(["<h1>Heading</h1>", *texts]) for texts in pages).encode()
        else:
            content = "\n\n".join("\n\n".join(["# Heading", *texts]) for texts in pages).encode()
        (folder / f"{number}.{suffix}").write_bytes(content)


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def measure(folder: Path) -> Cost:
    for first in "0.pdf", "1.docx", "2.html", "3.txt":  # so that loading the libraries is not counted
        Corpus.in_memory(read_paragraphs(folder / first)).search("heading")
    start, memory = time.process_time(), peak_mb()
    paragraphs = list(read_paragraphs(folder))
    Corpus.in_memory(paragraphs).search("heading")
    return Cost(len(paragraphs), time.process_time() - start, peak_mb() - memory)


def cost_of(count: int) -> Cost:
    """Each step has a process of its own, so that the peak is the reading's alone."""
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, max_tasks_per_child=1) as processes:
        processes.submit(write_documents, Path(folder), count).result()
        return processes.submit(measure, Path(folder)).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=COUNTS, help="documents to read, at least 4")
    counts, costs = sorted(parser.parse_args().counts), []
    print(*(f"{name:>12}" for name in ("documents", *Cost._fields)))
    for count in counts:
        costs.append(cost := cost_of(count))
        print(f"{count:12,} {cost.paragraphs:12,} {cost.cpu_seconds:12.2f} {cost.added_mb:12.1f}", flush=True)
    allowed = MAX_SLOWDOWN * counts[-1] / counts[0]
    if any(last > allowed * first for first, last in zip(costs[0][1:], costs[-1][1:], strict=True)):
        sys.exit("a target was missed")


if __name__ == "__main__":
    main()
