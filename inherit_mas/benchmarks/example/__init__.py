"""Four two-hop questions over twelve paragraphs, so that a first run needs no data set."""

from pathlib import Path

from inherit_mas.benchmarks.base import Benchmark, Source
from inherit_mas.benchmarks.hotpotqa import Options
from inherit_mas.core.errors import InputError

QUESTIONS = Path(__file__).with_name("questions.jsonl")
CORPUS = Path(__file__).with_name("corpus.jsonl")


def load(source: Source) -> Benchmark:
    from inherit_mas.benchmarks.example.environment import Example
    from inherit_mas.benchmarks.hotpotqa.questions import read_questions
    from inherit_mas.retrieval import Corpus, read_paragraphs

    if source.data or source.read(Options).corpus not in (None, "pooled"):
        raise InputError("example brings its own data; for --data or --corpus use hotpotqa")
    return Example(QUESTIONS, read_questions([QUESTIONS]), Corpus.in_memory(read_paragraphs(CORPUS)))
