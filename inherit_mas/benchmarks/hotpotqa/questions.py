"""Questions, from any of the layouts that HotpotQA is passed around in."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, ValidationInfo, field_validator

from inherit_mas.data import read_records
from inherit_mas.retrieval import Paragraph

_COLUMNS = {"supporting_facts": ("title", "sent_id"), "context": ("title", "sentences")}


class Question(BaseModel, coerce_numbers_to_str=True):
    """One HotpotQA question, with its gold answer and paragraphs if the file has them."""

    id: str = Field("", validation_alias=AliasChoices("_id", "id"))
    question: str
    answer: str | None = None
    type: str | None = None
    supporting_facts: list[tuple[str, int]] | None = None
    context: list[Paragraph] | None = None

    @field_validator("question")
    @classmethod
    def _is_not_blank(cls, question: str) -> str:
        if not question.strip():
            raise ValueError("it is blank")
        return question.strip()

    @field_validator(*_COLUMNS, mode="before")
    @classmethod
    def _columns_to_pairs(cls, value: Any, info: ValidationInfo) -> Any:
        """Turn Hugging Face's two lists side by side into the official files' one list of pairs."""
        if not isinstance(value, dict):
            return value
        names = _COLUMNS[str(info.field_name)]
        left, right = map(value.get, names)
        if not (isinstance(left, list) and isinstance(right, list) and len(left) == len(right)):
            raise ValueError(f"{' and '.join(names)} must be two lists of one length")
        return list(zip(left, right, strict=True))


def read_questions(files: Sequence[Path]) -> Iterator[Question]:
    """The questions in these files. One without an id gets its number, counting from 1."""
    places: dict[str, str] = {}
    for path in files:
        for record in read_records(path):
            question = record.parse(Question)
            question.id = question.id.strip() or str(len(places) + 1)
            if question.id in places:
                raise record.error(f"the id {question.id!r} is also that of {places[question.id]}")
            places[question.id] = record.place if len(files) == 1 else f"{path.name}, {record.place}"
            yield question
