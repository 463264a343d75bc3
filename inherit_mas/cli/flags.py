"""The flags that describe a run, declared once for every command that takes them."""

import functools
import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from inherit_mas.cli.files import read_workflow
from inherit_mas.core.errors import InputError

Command = Callable[..., None]


@dataclass(frozen=True)
class _Flag:
    kind: Any
    metavar: str | None
    help: str

    def annotation(self, name: str, section: str) -> Any:
        flag = name.replace("_", "-")
        names = [f"--{flag}/--no-{flag}"] if self.kind is bool else []
        option = Option(*names, metavar=self.metavar, help=self.help, show_default=False, rich_help_panel=section)
        return Annotated[self.kind | None, option]


Tasks = Annotated[str | None, Option(metavar="IDS|FILE|paper", help="Only these tasks; ids with commas.")]
Limit = Annotated[int | None, Option(metavar="N", min=1, help="Only the first N tasks.")]

_SECTIONS = {
    "Models": {
        "model": _Flag(str, "M", "A litellm model name. Default: INHERIT_MAS_MODEL, else local, the embedded model."),
        "meta_model": _Flag(str, "M", "The model that writes and edits workflows. Default: --model."),
        "judge_model": _Flag(str, "M", "The model that scores candidates. Default: --model."),
        "api_base": _Flag(str, "URL", "Where the models are served."),
        "temperature": _Flag(float, "T", "Default: 0, or none for a model that refuses it."),
        "option": _Flag(list[str], "[ROLE.]NAME=VALUE", "A provider option, as in judge.max_tokens=8000. Repeatable."),
        "seed": _Flag(int, "N", "Sent to the provider if it takes one, and always part of the key."),
    },
    "Spending": {
        "budget_tokens": _Flag(int, "N", "Stop before spending more tokens than this."),
        "budget_usd": _Flag(float, "X", "Stop before spending more dollars than this."),
        "price": _Flag(list[str], "MODEL=IN,OUT", "Dollars for a million prompt and completion tokens. Repeatable."),
        "task_budget_tokens": _Flag(int, "N", "Start no candidate that would likely take a task past this."),
        "reuse": _Flag(str, "all|workers|off", "Which calls may be inherited. Default: all."),
    },
    "Your tools": {
        "docs": _Flag(Path, "FOLDER", "Documents to search: .txt, .md and .rst files."),
        "tools": _Flag(list[str], "MODULE:NAME", "A typed function, or a list of them. Repeatable."),
        "mcp": _Flag(list[str], "COMMAND", "Use an MCP server's tools. Repeatable."),
        "mcp_read": _Flag(list[str], "NAME", "An MCP tool that only reads, though not marked so. Repeatable."),
        "authenticate": _Flag(str, "MODULE:NAME", "A function of a task. No agent starts unless it returns True."),
    },
    "Benchmarks": {
        "corpus": _Flag(str, "WHAT", "What HotpotQA's search reads: context, pooled, or an index."),
        "domains": _Flag(str, "NAMES", "Only these WorkBench or WARPP domains, with commas."),
        "split": _Flag(str, "NAMES", "Only these AppBench splits: ss, sm, ms, mm."),
        "catalogue": _Flag(str, "flat|hierarchical", "Offer every AppBench app (default), or pick some first."),
        "arm": _Flag(str, "NAME", "WARPP's arm: single, split or personalised (default)."),
    },
    "The first workflow": {
        "workflow": _Flag(Path, "FILE", "Start from this workflow; with --candidates 1, run it as it is."),
        "designer": _Flag(Path, "FILE", "Have this trained designer write it, with no meta call."),
        "examples": _Flag(str, "RUN", "Show the meta-model that run's good lineages on similar tasks."),
        "review": _Flag(bool, None, "Review it step by step before it runs. Default: off."),
    },
    "Evolution": {
        "method": _Flag(str, "NAME", "inherit (default), react, best-of-n, evoagent, evomas or tacomas."),
        "candidates": _Flag(int, "N", "The most candidates a task gets. Default: 5; 4 for evoagent, 10 for tacomas."),
        "stop_at": _Flag(str, "SCORE|never", "Stop a task at a clean candidate with this score. Default: 100."),
        "drop": _Flag(bool, None, "Drop the nodes judged useless or harmful. Default: on."),
        "checks": _Flag(bool, None, "Check each output by code before it is judged. Default: on."),
        "restart": _Flag(bool, None, "Use the last slot for a fresh workflow if evolution stalls. Default: on."),
        "inherit_from": _Flag(str, "latest|best", "Which candidate the next one starts from. Default: latest."),
    },
    "Sending calls": {
        "concurrency": _Flag(int, "N", "The most model calls in flight. Default: 8, or 1 for local."),
        "timeout": _Flag(float, "SECONDS", "How long to wait for a reply. Default: 180."),
        "retries": _Flag(int, "N", "More tries after a 429, 5xx, time-out or lost connection. Default: 5."),
        "workers": _Flag(int, "N", "Make model calls on a local Dask cluster of this many processes."),
        "scheduler": _Flag(str, "ADDRESS", "Make model calls on an existing Dask cluster."),
    },
}
_FLAGS = {name: flag.annotation(name, title) for title, flags in _SECTIONS.items() for name, flag in flags.items()}


def all_but(*sections: str) -> list[str]:
    return [name for title, flags in _SECTIONS.items() if title not in sections for name in flags]


def with_settings(*names: str) -> Callable[[Command], Command]:
    """Give a command these flags. Those that were typed arrive as keywords, named as in `Settings` and `Source`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            typed = {name: value for name in names if (value := arguments.pop(name)) not in (None, [])}
            command(**arguments, **_as_fields(typed))

        own = [p for p in inspect.signature(command).parameters.values() if p.kind is not p.VAR_KEYWORD]
        keyword = inspect.Parameter.KEYWORD_ONLY
        added = [inspect.Parameter(name, keyword, default=None, annotation=_FLAGS[name]) for name in names]
        wrapper.__dict__["__signature__"] = inspect.Signature([*own, *added])
        wrapper.__annotations__ = {p.name: p.annotation for p in (*own, *added)}
        return wrapper

    return decorate


def whole(path: Path | None) -> Path | None:
    """Paths are stored whole, so that `resume` works from any folder."""
    return path and path.expanduser().absolute()


def split(names: str | None) -> list[str]:
    return [name.strip() for name in (names or "").split(",") if name.strip()]


_READERS: dict[str, Callable[[Any], Any]] = {
    "docs": whole,
    "tools": tuple,
    "mcp": tuple,
    "mcp_read": lambda lists: tuple(split(",".join(lists))),
    "corpus": lambda what: what.lower() if what.lower() in ("context", "pooled", "") else str(whole(Path(what))),
    "domains": lambda names: tuple(split(names)),
    "split": lambda names: tuple(split(names)),
    "workflow": read_workflow,
}


def _as_fields(typed: dict[str, Any]) -> dict[str, Any]:
    typed = {name: _READERS[name](value) if name in _READERS else value for name, value in typed.items()}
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
