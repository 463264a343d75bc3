"""Hierarchical prompting: the apps are picked first, and only theirs are the APIs that anyone sees."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, Field

from inherit_mas.benchmarks.appbench.catalogue import Api, catalogue
from inherit_mas.core.logs import log
from inherit_mas.core.prompts import Prompt
from inherit_mas.core.schemas import choice, record
from inherit_mas.core.text import sections
from inherit_mas.evolution.context import TaskContext
from inherit_mas.models.types import ModelFailure

PROMPT = Prompt(
    "appbench_pick",
    "Comes before the list of apps, with --catalogue hierarchical.",
    "Name every app that the task needs, and no other. An app that you leave out cannot be used later.",
)


class _Pick(BaseModel):
    apps: list[str] = Field(min_length=1)


async def pick_apis(context: TaskContext) -> Sequence[Api]:
    """The APIs of the apps that the meta-model picks. If it cannot, all: that costs tokens, not the task."""
    apis, task = list(catalogue().values()), context.spec.task
    apps = {api.group.name.lower(): api.group for api in apis}

    def read(reply: dict[str, Any]) -> list[Api]:
        names = [name.strip().lower() for name in _Pick.model_validate(reply).apps]
        if unknown := [name for name in names if name not in apps]:
            raise ValueError(f"there is no app {unknown[0]!r}")
        return [api for api in apis if api.group.name.lower() in names]

    brief = "\n".join([PROMPT(), *(f"{app.name}: {app.description}" for app in apps.values())])
    listed = {"type": "array", "items": choice(app.name for app in apps.values()), "minItems": 1, "maxItems": len(apps)}
    try:
        return await context.ask_meta(brief, sections(task=task.text), record(apps=listed), read)
    except ModelFailure as failure:
        log().warning("no apps were picked, so all are offered", task=task.id, why=str(failure))
        return apis
