"""The environment: questions, one search tool, checks and scores."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, StrictInt, ValidationError

from inherit_mas.benchmarks.base import Benchmark
from inherit_mas.benchmarks.hotpotqa.files import GET, read_paper_ids
from inherit_mas.benchmarks.hotpotqa.metrics import measure, normalise
from inherit_mas.benchmarks.hotpotqa.questions import Question
from inherit_mas.core.environment import CitationFinding, Finding
from inherit_mas.core.errors import InputError, explain
from inherit_mas.core.metrics import Metrics, mean_metrics
from inherit_mas.core.task import Task
from inherit_mas.core.tool import Observation, Tool
from inherit_mas.data import read_json
from inherit_mas.retrieval import Corpus, search_tool
from inherit_mas.retrieval.citations import Answer, Citation, CitingEnvironment, Fact
from inherit_mas.retrieval.tool import retrieved

ONE_SOURCE = "only one paragraph is cited, so one of the two facts has no source"
NOT_QUOTED = "the answer is neither yes, no nor a phrase from a cited sentence"
OPEN_CONTEXTS = 128
"""Questions whose own small index is kept. One that was let go is built again, in milliseconds."""


class _Predictions(BaseModel, coerce_numbers_to_str=True):
    answer: dict[str, str | None]
    sp: dict[str, list[tuple[str, StrictInt]] | None] = {}


# A docstring would be sent in every request. The length binds only an embedded model.
class ShortAnswer(Answer):
    answer: str = Field(description="1 to 4 words, never a sentence", json_schema_extra={"maxLength": 80})
    supporting_facts: list[Fact] = Field(json_schema_extra={"minItems": 2, "maxItems": 4})


class HotpotQA(CitingEnvironment, Benchmark):
    """Questions whose answers take two paragraphs to find."""

    name = "hotpotqa"
    brief = (
        "Answer a question that takes two facts, about two things. The answer is as short as can be: a name, "
        "a number or date, yes or no. Cite the sentence that gives each fact."
    )
    output = ShortAnswer
    guidance = "The cited sentences alone must prove the answer."
    max_turns = 5
    max_tool_calls = 4

    def __init__(self, path: Path, questions: Iterable[Question], corpus: Corpus | None) -> None:
        """Hold the questions read from `path`. Without a `corpus`, each question searches its own context."""
        self._path = path
        self._questions = {question.id: question for question in questions}
        self._corpus = corpus
        self._context = lru_cache(OPEN_CONTEXTS)(self._read_context)

    def tasks(self) -> Sequence[Task]:
        # Refused here and not on loading, because such a file can still score predictions.
        for question in self._questions.values():
            if self._corpus is None and question.context is None:
                raise InputError(
                    f"{self._path}, question {question.id}: there is no context to search; "
                    "pass --corpus with an index built by `inherit-mas index`"
                )
        return [Task(question.id, question.question) for question in self._questions.values()]

    def corpus(self, task: Task) -> Corpus:
        return self._corpus or self._context(task.id)

    def tools(self, task: Task) -> Sequence[Tool]:
        return [search_tool(self.corpus(task), self.paragraphs_per_search)]

    def check(self, task: Task, output: Any, observations: Sequence[Observation]) -> Sequence[Finding]:
        """Check an answer by the benchmark's rules: it is yes, no or words of a cited sentence, and has two sources."""
        answer, findings = Answer.model_validate(output), [*super().check(task, output, observations)]
        cited = [sentence for sentence in retrieved(observations) if sentence[:2] in answer.citations]
        if len({sentence.title for sentence in cited}) == 1:
            findings.append(CitationFinding("warning", ONE_SOURCE))
        said, words = normalise(answer.answer), normalise(" ".join(f"{s.title} {s.text}" for s in cited))
        if cited and said not in ("yes", "no") and said not in words:
            findings.append(Finding("warning", NOT_QUOTED))
        return findings

    def gold(self, task: Task) -> str | None:
        return self._questions[task.id].answer or None

    def score(self, task: Task, output: Any) -> Metrics | None:
        if output is None:
            return self._measure(task.id, None, None)
        answer = Answer.model_validate(output)
        return self._measure(task.id, answer.answer, answer.citations)

    def breakdown(self, metrics: Mapping[str, Metrics]) -> dict[str, Metrics]:
        by_type: dict[str, list[Metrics]] = {}
        for task_id, row in metrics.items():
            if (question := self._questions.get(task_id)) and question.type:
                by_type.setdefault(question.type, []).append(row)
        return {kind: mean_metrics(by_type[kind]) for kind in sorted(by_type)} if len(by_type) > 1 else {}

    def paper_task_ids(self) -> Sequence[str]:
        ids = read_paper_ids(self._path)
        if missing := [task_id for task_id in ids if task_id not in self._questions]:
            raise InputError(
                f"{self._path} lacks {len(missing)} of the paper's {len(ids)} questions, "
                f"such as {missing[0]}. They are in the full train split: leave out --data and run: {GET}"
            )
        return ids

    def score_file(self, predictions: Path) -> dict[str, Metrics]:
        try:
            given = _Predictions.model_validate(read_json(predictions))
        except ValidationError as error:
            raise InputError(
                f'{predictions} is not shaped {{"answer": {{id: text}}, "sp": {{id: [[title, number]]}}}}'
                + (f": {explain(error)}" if error.errors()[0]["loc"] else "")
            ) from None
        if given.answer and given.answer.keys().isdisjoint(self._questions):
            raise InputError(f"{predictions} answers no question of {self._path}; name its own with --data")
        scores = {
            task_id: metrics
            for task_id in self._questions
            if (metrics := self._measure(task_id, given.answer.get(task_id), given.sp.get(task_id)))
        }
        if not scores:
            raise InputError(f"{self._path} has no gold answers to score against")
        return scores

    def format_predictions(self, outputs: Mapping[str, Any]) -> str:
        answers = {key: Answer.model_validate(output) for key, output in outputs.items() if output is not None}
        predictions = {
            "answer": {task_id: answer.answer for task_id, answer in answers.items()},
            "sp": {task_id: answer.citations for task_id, answer in answers.items()},
        }
        return json.dumps(predictions) + "\n"

    def _read_context(self, task_id: str) -> Corpus:
        return Corpus.in_memory(self._questions[task_id].context or ())

    def _measure(self, task_id: str, answer: str | None, facts: list[Citation] | None) -> Metrics | None:
        gold = self._questions[task_id]
        return measure(answer, facts, gold.answer, gold.supporting_facts) if gold.answer else None
