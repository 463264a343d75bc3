"""HotpotQA (Yang et al., 2018): questions whose answers take two Wikipedia paragraphs to find."""

from collections.abc import Iterable
from pathlib import Path

from inherit_mas.benchmarks.base import Benchmark, Source
from inherit_mas.benchmarks.hotpotqa.files import DOWNLOADS, find_questions, read_paper_ids
from inherit_mas.core.declared import Declared, setting
from inherit_mas.core.errors import InputError

__all__ = ["DOWNLOADS", "Options", "load"]

_BUILT_IN = ("context", "pooled")


def _corpus(typed: str) -> str:
    return typed.lower() if typed.lower() in (*_BUILT_IN, "") else str(Path(typed).expanduser().absolute())


class Options(Declared, frozen=True):
    """HotpotQA's own flags."""

    corpus: str | None = setting(None, "What search reads: context, pooled, or an index.", "WHAT", read=_corpus)


def load(source: Source) -> Benchmark:
    from inherit_mas.benchmarks.hotpotqa.environment import HotpotQA
    from inherit_mas.benchmarks.hotpotqa.questions import Question, read_questions
    from inherit_mas.retrieval import Corpus, open_index

    named, corpus = source.read(Options).corpus, None
    if named is not None and named not in _BUILT_IN:
        if not (folder := Path(named).expanduser()).exists():
            raise InputError(f"--corpus takes context, pooled or the path of an index; {named} does not exist")
        corpus = open_index(folder)
    files = find_questions(source.data, train=source.paper)
    wanted = set(read_paper_ids(files[0])) if source.paper else None
    questions: Iterable[Question] = read_questions(files)
    if named == "pooled":
        questions = list(questions)
        if pool := [paragraph for question in questions for paragraph in question.context or ()]:
            corpus = Corpus.in_memory(pool)
    return HotpotQA(files[0], (q for q in questions if wanted is None or q.id in wanted), corpus)
