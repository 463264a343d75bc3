"""HotpotQA (Yang et al., 2018): questions whose answers take two Wikipedia paragraphs to find."""

from collections.abc import Iterable
from pathlib import Path

from inherit_mas.benchmarks.base import Benchmark, Source
from inherit_mas.benchmarks.hotpotqa.environment import HotpotQA
from inherit_mas.benchmarks.hotpotqa.files import DOWNLOADS, find_questions, read_paper_ids
from inherit_mas.benchmarks.hotpotqa.questions import Question, read_questions
from inherit_mas.core.errors import InputError
from inherit_mas.search import Corpus, open_index

__all__ = ["DOWNLOADS", "load"]

FLAGS = ("corpus",)


def load(source: Source) -> Benchmark:
    corpus = _index(source.corpus)
    files = find_questions(source.data, train=source.paper)
    wanted = set(read_paper_ids(files[0])) if source.paper else None
    questions: Iterable[Question] = read_questions(files)
    if source.corpus == "pooled":
        questions = list(questions)
        if pool := [paragraph for question in questions for paragraph in question.context or ()]:
            corpus = Corpus.in_memory(pool)
    return HotpotQA(files[0], (q for q in questions if wanted is None or q.id in wanted), corpus)


def _index(corpus: str | None) -> Corpus | None:
    if corpus is None or corpus in ("context", "pooled"):
        return None
    if not (folder := Path(corpus).expanduser()).exists():
        raise InputError(f"--corpus takes context, pooled or the path of an index; {corpus} does not exist")
    return open_index(folder)
