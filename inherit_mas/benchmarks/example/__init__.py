"""Four two-hop questions over twelve paragraphs, so that a first run needs no data set."""

from collections.abc import Sequence
from pathlib import Path

from inherit_mas.benchmarks.base import Benchmark, Source
from inherit_mas.benchmarks.hotpotqa.environment import HotpotQA
from inherit_mas.benchmarks.hotpotqa.questions import read_questions
from inherit_mas.core.errors import InputError
from inherit_mas.search import Corpus, read_paragraphs

FLAGS = ("corpus",)
QUESTIONS = Path(__file__).with_name("questions.jsonl")
CORPUS = Path(__file__).with_name("corpus.jsonl")


class Example(HotpotQA):
    name = "example"
    paragraphs_per_search = 3

    def paper_task_ids(self) -> Sequence[str]:
        raise InputError("example is not in the paper; use --tasks paper with hotpotqa or workbench")


def load(source: Source) -> Benchmark:
    if source.data or source.corpus not in (None, "pooled"):
        raise InputError("example brings its own data; for --data or --corpus use hotpotqa")
    return Example(QUESTIONS, read_questions([QUESTIONS]), Corpus.in_memory(read_paragraphs(CORPUS)))
