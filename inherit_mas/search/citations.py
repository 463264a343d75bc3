"""What a workflow returns, and what can be said of it without the gold answer."""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from inherit_mas.core.environment import Finding
from inherit_mas.core.tool import Observation
from inherit_mas.search.tool import quoted, retrieved, show

Citation = tuple[str, int]


# A docstring on these two would be sent in every request. The lengths bind only the embedded model.
class Fact(BaseModel):
    title: str = Field(json_schema_extra={"maxLength": 100})
    sentence: int


class Answer(BaseModel, coerce_numbers_to_str=True):
    answer: str = Field(json_schema_extra={"maxLength": 80})
    supporting_facts: list[Fact]

    @property
    def citations(self) -> list[Citation]:
        return list(dict.fromkeys((fact.title, fact.sentence) for fact in self.supporting_facts))


def check_answer(answer: Answer, observations: Sequence[Observation]) -> list[Finding]:
    findings = []
    if not answer.answer.strip():
        findings.append(Finding("error", "the answer is empty"))
    if not answer.citations:
        findings.append(Finding("warning", "no supporting fact is cited"))
    seen = {(sentence.title, sentence.number) for sentence in retrieved(observations)}
    for title, number in answer.citations:
        if (title, number) not in seen:
            findings.append(Finding("warning", f"{quoted(title)} [{number}] is cited but no search returned it"))
    return findings


def cited_evidence(answer: Answer | None, observations: Sequence[Observation]) -> str:
    """The cited sentences in full, and only the titles of the other paragraphs."""
    citations = set(answer.citations if answer else ())
    sentences = retrieved(observations)
    cited = [sentence for sentence in sentences if (sentence.title, sentence.number) in citations]
    cited_titles = {sentence.title for sentence in cited}
    others = dict.fromkeys(quoted(sentence.title) for sentence in sentences if sentence.title not in cited_titles)
    parts = [f"Cited:\n{show(cited)}"] if cited else []
    parts += [f"Retrieved, not cited: {', '.join(others)}"] if others else []
    return "\n".join(parts) or "Nothing was retrieved."
