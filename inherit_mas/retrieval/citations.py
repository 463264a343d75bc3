"""Answers that cite the sentences of a search, and what can be said of them without the gold answer."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from inherit_mas.core.environment import Environment, Finding, Passage
from inherit_mas.core.task import Task
from inherit_mas.core.text import as_text
from inherit_mas.core.tool import Observation, Tool
from inherit_mas.retrieval.corpus import Corpus
from inherit_mas.retrieval.tool import MAX_QUERY_CHARS, following_tool, quoted, retrieved, show
from inherit_mas.retrieval.tool import NAME as SEARCH

Citation = tuple[str, int]

MAX_QUERIES_FOLLOWED = 4


# A docstring on these two would be sent in every request.
class Fact(BaseModel):
    title: str
    sentence: int


class Answer(BaseModel, coerce_numbers_to_str=True):
    answer: str
    supporting_facts: list[Fact]

    @property
    def citations(self) -> list[Citation]:
        return list(dict.fromkeys((fact.title, fact.sentence) for fact in self.supporting_facts))


class CitingEnvironment(Environment):
    """An environment whose answers come from `search`, and cite the sentences that they rest on."""

    output: type[BaseModel] = Answer
    citation_field = "supporting_facts"
    paragraphs_per_search = 5

    @abstractmethod
    def corpus(self, task: Task) -> Corpus:
        """What `search` reads for this task."""

    def first_reads(self, task: Task) -> Sequence[tuple[str, dict[str, Any]]]:
        """The task's own words find more than a query written from memory."""
        return [(SEARCH, {"query": task.text[:MAX_QUERY_CHARS]})]

    def further_reads(self, task: Task, observations: Sequence[Observation]) -> Sequence[tuple[Tool, dict[str, Any]]]:
        """One search that follows up those so far. Its paragraphs are better chosen, so it needs one fewer."""
        asked = (as_text(seen.arguments.get("query") or "") for seen in observations if seen.tool == SEARCH)
        queries = list(dict.fromkeys(filter(None, asked)))[:MAX_QUERIES_FOLLOWED]
        tool = following_tool(self.corpus(task), max(2, self.paragraphs_per_search - 1))
        return [(tool, {"task": task.text[:MAX_QUERY_CHARS], "queries": queries})]

    def passages(self, observation: Observation) -> Sequence[Passage]:
        found = retrieved([observation])
        return [Passage(title, text, {"title": title, "sentence": number}) for title, number, text in found]

    def check(self, task: Task, output: Any, observations: Sequence[Observation]) -> Sequence[Finding]:
        answer, findings = Answer.model_validate(output), []
        if not answer.answer.strip():
            findings.append(Finding("error", "the answer is empty"))
        if not answer.citations:
            findings.append(Finding("warning", "no supporting fact is cited"))
        seen = {(sentence.title, sentence.number) for sentence in retrieved(observations)}
        for title, number in answer.citations:
            if (title, number) not in seen:
                findings.append(Finding("warning", f"{quoted(title)} [{number}] is cited but no search returned it"))
        return findings

    def evidence(self, task: Task, output: Any, observations: Sequence[Observation]) -> str:
        """The cited paragraphs in full, so that the judge can point to a better sentence; the others by title."""
        cited = {title for title, _ in Answer.model_validate(output).citations} if output is not None else set()
        sentences = retrieved(observations)
        others = dict.fromkeys(quoted(sentence.title) for sentence in sentences if sentence.title not in cited)
        rest = [seen for seen in observations if seen.tool != SEARCH]
        parts = [
            show(sentence for sentence in sentences if sentence.title in cited),
            f"Retrieved, not cited: {', '.join(others)}" if others else "",
            super().evidence(task, output, rest) if rest else "",
        ]
        return "\n".join(filter(None, parts)) or "Nothing was retrieved."
