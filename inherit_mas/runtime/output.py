"""The last node's reply: a few words of reasoning, then the output, with its citations picked by number."""

import math
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from inherit_mas.core.environment import Environment, Passage
from inherit_mas.core.schemas import Schema, record, string
from inherit_mas.runtime.spec import ToolSchemas

_THINK = "think step by step, briefly"
_THINK_ON_EVIDENCE = f"{_THINK}: what does the evidence say about each thing in the task?"
# Asked for bare numbers, a small model counts: 1, 2, 3, 4.
_FACT = string(70) | {"description": "one step of the reasoning, in a few words"}
_NUMBER = {"type": "integer", "description": "the [number] after the sentence that states it"}


class OutputForm:
    """Puts an environment's output to a model, and reads the reply back into it."""

    def __init__(self, environment: Environment, schemas: ToolSchemas) -> None:
        self._schemas, self._cites = schemas, environment.citation_field
        own = schemas.output_schema.get("properties", {})
        reasoning = string(160) | {"description": _THINK_ON_EVIDENCE if self._cites else _THINK}
        self._most_citations = own.get(self._cites, {}).get("maxItems", math.inf)
        # A free-form output has no fields to put another before.
        self._added = {} if not own or environment.reasoning_field in own else {environment.reasoning_field: reasoning}

    def text(self, *, with_types: bool) -> str:
        return self._schemas.output_format(self.schema(1), with_types=with_types)

    def schema(self, passages: int) -> Schema:
        """For a node that has been shown so many passages."""
        schema = self._schemas.output_schema
        if not schema.get("properties"):
            return schema
        pick = record(fact=_FACT, number=_NUMBER | {"minimum": 1, "maximum": max(passages, 1)})
        picks = {"type": "array", "items": pick, "maxItems": min(passages, self._most_citations)}
        return schema | record(**self._added | schema["properties"] | ({self._cites: picks} if self._cites else {}))

    def read(self, numbers: Mapping[Passage, int], reply: dict[str, Any]) -> BaseModel:
        """Raises ValueError."""
        fields = {name: value for name, value in reply.items() if name not in self._added}
        if self._cites and isinstance(picks := fields.get(self._cites), list):
            citations = {str(number): passage.citation for passage, number in numbers.items()}
            cited = [_cited(pick, citations) for pick in picks]
            fields[self._cites] = [one for position, one in enumerate(cited) if one not in cited[:position]]
        return self._schemas.read_output(fields)


def _cited(pick: Any, citations: Mapping[str, Any]) -> Any:
    """The citation that a number stands for. One that is spelled out is left for the checks."""
    if isinstance(pick, dict) and "number" not in pick:
        return pick
    label = str(pick["number"] if isinstance(pick, dict) else pick).strip("[]")
    if label not in citations:
        raise ValueError(f"no evidence has the number {label}")
    return citations[label]
