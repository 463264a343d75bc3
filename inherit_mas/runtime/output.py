"""The last node's reply: a few words of reasoning, its citations picked from what it was shown, then the output."""

import math
import re
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from inherit_mas.core.environment import Passage
from inherit_mas.core.json_values import as_typed, output_data
from inherit_mas.core.prompts import Prompt
from inherit_mas.core.schemas import Schema, choice, record, string, with_rules
from inherit_mas.core.team import TeamSpec
from inherit_mas.core.text import as_text, same_input
from inherit_mas.runtime.spec import ToolSchemas

_THINK = Prompt("worker_think", "Describes the last node's field for reasoning.", "think step by step, briefly")
_THINK_ON_EVIDENCE = Prompt(
    "worker_think_on_evidence",
    "Describes the last node's field for reasoning, where the output has citations.",
    "think step by step, briefly: what does the evidence say about each thing in the task?",
)
_SOURCE = {"type": "string", "description": "its title"}
_FACT = string(60) | {"description": "what it says that the task needs, in a few words"}
_NUMBER = {"type": "integer", "description": "the [number] after that sentence"}
MOST_SOURCES_LISTED = 50
TRUST = 0.25
"""The right source counts as this share of the fact's words, and the right number in it as much again."""


class OutputForm:
    """Puts a team's output to a model, and reads the reply back into it."""

    def __init__(self, team: TeamSpec, schemas: ToolSchemas, *, reasons: bool) -> None:
        self._schemas, self._cites, self._reasoning_field = schemas, team.citation_field, team.reasoning_field
        own = schemas.output_schema.get("properties", {})
        reasoning = string(160) | {"description": _THINK_ON_EVIDENCE() if self._cites else _THINK()}
        self._bounds = own.get(self._cites, {})
        # A free-form output has no fields to put another before.
        adds = reasons and own and team.reasoning_field not in own
        self._added = {team.reasoning_field: reasoning} if adds else {}
        engine_fields = (self._cites, "actions" if schemas.writes else None)
        self._own = {name: field for name, field in own.items() if name not in engine_fields}

    def text(self, *, with_types: bool) -> str:
        """Describe the reply in words.

        `with_types` is for a request that cannot carry the schema, as one with tools.
        """
        shape = self.schema({})
        if with_types and self._own:
            shape = shape | {"properties": shape["properties"] | {n: with_rules(f) for n, f in self._own.items()}}
        return self._schemas.output_format(shape, with_types=with_types)

    def schema(self, numbers: Mapping[Passage, int]) -> Schema:
        """Return the reply's schema for a node that has been shown these passages.

        Citations come first, so that the result can follow them.
        """
        schema = self._schemas.output_schema
        if not schema.get("properties"):
            return schema
        cites = {self._cites: self._picks(numbers)} if self._cites else {}
        return schema | record(**self._added | cites | schema["properties"] | cites)

    def read(self, numbers: Mapping[Passage, int], reply: dict[str, Any]) -> BaseModel:
        """Turn the reply's JSON into the output. Raises ValueError if it does not fit."""
        fields = {name: value for name, value in reply.items() if name not in self._added}
        fields |= {name: as_typed(fields[name], field) for name, field in self._own.items() if name in fields}
        if self._cites and isinstance(picks := fields.get(self._cites), list):
            cited = [_cited(pick, numbers) for pick in picks]
            fields[self._cites] = [one for position, one in enumerate(cited) if one not in cited[:position]]
        return self._schemas.read_output(fields)

    def claim(self, output: BaseModel) -> str:
        """An output without its citations and reasoning, in a form that is equal for outputs that say the same."""
        data = output_data(output)
        if isinstance(data, dict):
            data = {name: value for name, value in data.items() if name not in (self._cites, self._reasoning_field)}
        return same_input(as_text(data))

    def _picks(self, numbers: Mapping[Passage, int]) -> Schema:
        sources, count = list(dict.fromkeys(passage.source for passage in numbers)), len(numbers)
        # OpenAI's strict mode refuses a quotation mark or a line break in a choice.
        is_listed = 0 < len(sources) <= MOST_SOURCES_LISTED and not re.search(r'["\\\n]', "".join(sources))
        number = _NUMBER | {"minimum": 1, "maximum": max(count, 1)}
        pick = record(source=choice(sources) if is_listed else _SOURCE, fact=_FACT, number=number)
        least = min(count, self._bounds.get("minItems", 0))
        fewest = {"minItems": least} if least else {}
        return {
            "type": "array",
            "items": pick,
            **fewest,
            "maxItems": min(count, self._bounds.get("maxItems", math.inf)),
        }


def _cited(pick: Any, numbers: Mapping[Passage, int]) -> Any:
    """The citation of the passage that a pick means. One that is spelled out is left for the checks.

    A small model often numbers its picks 1, 2, 3, and names a neighbouring source. What it says of the fact is its
    best evidence, so that decides where it clearly contradicts them. A source that the number bears out is kept.
    """
    pick = pick if isinstance(pick, dict) else {"number": pick}
    if "number" not in pick:
        return pick
    label, words = str(pick["number"]).strip("[]"), _words(pick.get("fact"))
    numbered = [passage for passage, number in numbers.items() if str(number) == label]
    named = [passage for passage in numbers if passage.source == pick.get("source")]
    if not (named or numbered):
        raise ValueError(f"no evidence has the number {label}")

    def fit(passage: Passage) -> tuple[float, bool]:
        held = len(words & _words(f"{passage.source} {passage.text}")) / max(1, len(words))
        is_meant = passage in (named or numbered)
        return held + TRUST * is_meant * (1 + (passage in numbered)), is_meant

    is_consistent = any(passage in named for passage in numbered)
    return max(named if is_consistent else numbers, key=fit).citation


def _words(text: object) -> set[str]:
    return set(re.findall(r"\w+", text.casefold())) if isinstance(text, str) else set()
