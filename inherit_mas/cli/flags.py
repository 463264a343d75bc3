"""The flags that become settings, declared once for every command that takes them."""

import functools
import inspect
import json
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

from inherit_mas.errors import InputError

Command = Callable[..., None]


def _flag(kind: Any, metavar: str, text: str) -> Any:
    return Annotated[kind | None, Option(metavar=metavar, help=text, show_default=False)]


def _switch(name: str, text: str, default: str = "on") -> Any:
    option = Option(f"--{name}/--no-{name}", help=f"{text} Default: {default}.", show_default=False)
    return Annotated[bool | None, option]


Corpus = Annotated[str | None, Option(metavar="WHAT", help="What search reads: context, pooled, or an index.")]
Domains = Annotated[str | None, Option(metavar="NAMES", help="Only these WorkBench or WARPP domains, with commas.")]
Split = Annotated[str | None, Option(metavar="NAMES", help="Only these AppBench splits: ss, sm, ms, mm.")]
Catalogue = Annotated[
    str | None, Option(metavar="flat|hierarchical", help="Offer every AppBench app (default), or pick some first.")
]
Arm = Annotated[str | None, Option(metavar="NAME", help="WARPP's arm: single, split or personalised (default).")]
Tasks = Annotated[str | None, Option(metavar="IDS|FILE|paper", help="Only these tasks; ids with commas.")]
Limit = Annotated[int | None, Option(metavar="N", min=1, help="Only the first N tasks.")]

_SETTINGS = {
    "method": _flag(str, "NAME", "inherit (default), react, best-of-n, evoagent, evomas or tacomas."),
    "model": _flag(str, "M", "A litellm model name. Default: INHERIT_MAS_MODEL, else local, the embedded model."),
    "meta_model": _flag(str, "M", "The model that writes and edits workflows. Default: --model."),
    "judge_model": _flag(str, "M", "The model that scores candidates. Default: --model."),
    "api_base": _flag(str, "URL", "Where the models are served."),
    "temperature": _flag(float, "T", "Default: 0, or none for a model that refuses it."),
    "option": _flag(list[str], "[ROLE.]NAME=VALUE", "A provider option, such as judge.max_tokens=8000. Repeatable."),
    "seed": _flag(int, "N", "Sent to the provider if it takes one, and always part of the key."),
    "candidates": _flag(int, "N", "The most candidates a task gets. Default: 5; 4 for evoagent, 10 for tacomas."),
    "stop_at": _flag(str, "SCORE|never", "Stop a task at a clean candidate with this score. Default: 100."),
    "designer": _flag(str, "FILE", "Have this trained designer write the first workflow, with no meta call."),
    "examples": _flag(str, "RUN", "Show the meta-model that run's good lineages on similar tasks."),
    "review": _switch("review", "Review the first workflow step by step before it runs.", "off"),
    "reuse": _flag(str, "all|workers|off", "Which calls may be inherited. Default: all."),
    "task_budget_tokens": _flag(int, "N", "Start no candidate that would likely take a task past this."),
    "drop": _switch("drop", "Drop the nodes judged useless or harmful."),
    "checks": _switch("checks", "Check each output by code before it is judged."),
    "restart": _switch("restart", "Use the last slot for a fresh workflow if evolution stalls."),
    "inherit_from": _flag(str, "latest|best", "Which candidate the next one starts from. Default: latest."),
    "concurrency": _flag(int, "N", "The most model calls in flight. Default: 8, or 1 for local."),
    "budget_tokens": _flag(int, "N", "Stop before spending more tokens than this."),
    "budget_usd": _flag(float, "X", "Stop before spending more dollars than this."),
    "price": _flag(list[str], "MODEL=IN,OUT", "Dollars for a million prompt and completion tokens. Repeatable."),
    "timeout": _flag(float, "SECONDS", "How long to wait for a reply. Default: 180."),
    "retries": _flag(int, "N", "More tries after a 429, 5xx, time-out or lost connection. Default: 5."),
    "workers": _flag(int, "N", "Make model calls on a local Dask cluster of this many processes."),
    "scheduler": _flag(str, "ADDRESS", "Make model calls on an existing Dask cluster."),
}


def with_settings(*names: str) -> Callable[[Command], Command]:
    """Give a command these flags, or all of them. Those that were typed arrive as `Settings` fields."""
    chosen = names or tuple(_SETTINGS)

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            typed = {name: value for name in chosen if (value := arguments.pop(name)) not in (None, [])}
            command(**arguments, **_as_fields(typed))

        own = [p for p in inspect.signature(command).parameters.values() if p.kind is not p.VAR_KEYWORD]
        keyword = inspect.Parameter.KEYWORD_ONLY
        added = [inspect.Parameter(name, keyword, default=None, annotation=_SETTINGS[name]) for name in chosen]
        wrapper.__dict__["__signature__"] = inspect.Signature([*own, *added])
        wrapper.__annotations__ = {p.name: p.annotation for p in (*own, *added)}
        return wrapper

    return decorate


def split(names: str | None) -> list[str]:
    return [name.strip() for name in (names or "").split(",") if name.strip()]


def _as_fields(typed: dict[str, Any]) -> dict[str, Any]:
    if options := typed.pop("option", None):
        typed["options"] = {
            name: text if name.endswith("key") else _value(text)
            for name, text in _pairs("--option", "NAME=VALUE", options)
        }
    if prices := typed.pop("price", None):
        typed["prices"] = {name: split(text) for name, text in _pairs("--price", "MODEL=IN,OUT", prices)}
    return typed


def _pairs(flag: str, form: str, texts: list[str]) -> list[tuple[str, str]]:
    parts = [text.partition("=") for text in texts]
    if not all(name and equals for name, equals, _ in parts):
        raise InputError(f"{flag} takes the form {form}")
    return [(name.strip(), value) for name, _, value in parts]


def _value(text: str) -> Any:
    """JSON if it is that, else text."""
    try:
        return json.loads(text)
    except ValueError:
        return text
