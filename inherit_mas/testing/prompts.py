"""Reading the engine's requests and answering them. Only this file knows its prompts and reply schemas."""

import json
import random
import re
from collections.abc import Iterable
from typing import Any, Literal

from inherit_mas.core.schemas import Schema
from inherit_mas.models.types import Message
from inherit_mas.testing.replies import Say, ScriptedReply, instance

Kind = Literal["synthesis", "worker", "judge", "edit", "yes_no"]

_KIND_BY_FIELD: dict[str, Kind] = {"team": "synthesis", "agents": "synthesis", "edit": "edit", "verdicts": "judge"}


class ModelRequest:
    """One request to a scripted model, as its script sees it."""

    def __init__(self, body: dict[str, Any]) -> None:
        self.body = body
        """The whole request, in OpenAI's chat format."""
        self.messages: list[Message] = body["messages"]
        self.system: str = self.messages[0]["content"]
        self.prompt: str = self.messages[1]["content"]
        self.text = "\n".join(message.get("content") or "" for message in self.messages)
        self.tools: list[Schema] = [tool["function"] for tool in body.get("tools", [])]
        self.results: list[str] = [message["content"] for message in self.messages if message["role"] == "tool"]
        """What this agent's tool calls have returned so far."""
        self.may_call = bool(self.tools) and body.get("tool_choice") != "none"
        """Whether one of `tools` may be called now."""
        self.is_repair = "cannot be used" in self.messages[-1]["content"]
        self.schema: Schema | None = (body.get("response_format") or {}).get("json_schema", {}).get("schema")
        """The JSON schema of the reply, if one is asked for."""
        if spelled := re.search(r"fits this schema:\n(.*)", self.system):
            self.schema = json.loads(spelled[1])
        fields = (self.schema or {}).get("properties", {})
        other: Kind = "yes_no" if body.get("logprobs") and body.get("max_tokens") == 1 else "worker"
        self.kind: Kind = next((kind for name, kind in _KIND_BY_FIELD.items() if name in fields), other)
        """`synthesis`, `worker`, `judge`, `edit` or `yes_no`."""
        self.reply: ScriptedReply | None = None
        self.tokens = 0

    @property
    def task(self) -> str:
        """The text of the task."""
        return self.section("Task")

    def section(self, title: str) -> str:
        """The part of the prompt under this heading, or nothing."""
        found = re.search(rf"^# {title}\n(.*?)(?=\n\n# |\Z)", self.prompt, re.DOTALL | re.MULTILINE)
        return found[1] if found else ""

    def random(self) -> random.Random:
        """A generator that is the same for the same words, whatever ids the tool calls were given."""
        return random.Random(self.text)


def agent(role: str, instruction: str, tools: Iterable[str] = (), reads: Iterable[int] = ()) -> dict[str, Any]:
    """One agent in a reply to synthesis."""
    return {"role": role, "instruction": instruction, "tools": list(tools), "reads": list(reads)}


def agent_fields(asked: ModelRequest) -> Schema:
    """The schema of each field of an agent, in a request for a team."""
    fields = (asked.schema or {})["properties"]
    fields = fields["team"]["anyOf"][-1]["properties"] if "team" in fields else fields
    return dict(fields["agents"]["items"]["properties"])


def verdict(asked: ModelRequest, score: int, **verdicts: str) -> dict[str, Any]:
    """A reply to the judge's request. Nodes that are not named are useful."""
    return {
        "critique": "Checked.",
        "verdicts": dict.fromkeys(_field(asked, "verdicts")["properties"], "useful") | verdicts,
        "defect": "none" if score == 100 else "It is not proven.",
        "score": score,
    }


def usual(asked: ModelRequest) -> ScriptedReply:
    """A plausible, deterministic reply to any request of the engine."""
    rng = asked.random()
    if asked.kind == "synthesis":
        fields = agent_fields(asked)
        roles, tools = fields["role"]["enum"], fields.get("tools", {}).get("items", {}).get("enum", [])
        finder = "researcher" if "researcher" in roles else roles[0]
        finders = [
            agent(finder, f"Find the {part} fact ({rng.randrange(1000)}).", tools) for part in ("first", "second")
        ]
        return {"agents": [*finders, agent(roles[-1], "Combine the facts.", reads=[1, 2])]}
    if asked.kind == "yes_no":
        return rng.uniform(0.2, 0.95)
    if asked.kind == "judge":
        nodes = _field(asked, "verdicts")["properties"]
        return verdict(asked, rng.randint(20, 95), **{node: "useless" for node in nodes if rng.random() < 0.15})
    if asked.may_call and not asked.results:
        tool = rng.choice(asked.tools)
        arguments = instance(tool["parameters"], rng)
        if "query" in arguments:
            arguments["query"] = f"{asked.task[:200]} {rng.randrange(1000)}"
        return Say(calls=[(tool["name"], arguments)])
    return instance(asked.schema, rng) if asked.schema else f"Report {rng.randrange(10**6)}."


def _field(asked: ModelRequest, name: str) -> Any:
    return (asked.schema or {})["properties"][name]
