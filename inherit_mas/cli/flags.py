"""A command's flags, made from the declarations of the settings and of the environments' options."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_origin

from typer import Context, Option

from inherit_mas.core.errors import InputError

if TYPE_CHECKING:  # pydantic is imported only by a command that needs it
    from inherit_mas.benchmarks.base import Source
    from inherit_mas.core.declared import Flag

Command = Callable[..., None]

Tasks = Annotated[
    str | None,
    Option(
        metavar="IDS|FILE|paper",
        help="Use only these tasks: ids with commas between them, a file of ids, or the paper's tasks.",
    ),
]
Limit = Annotated[int | None, Option(metavar="N", min=1, help="Use only the first N tasks.")]
TeamEnvironment = Annotated[
    str, Option("--env", metavar="ENV", help="The benchmark or module:name that the team was optimised on.")
]


@functools.cache
def declared() -> "dict[str, Flag]":
    """Every flag by name. Environments may share one, and then its description names each of them."""
    from inherit_mas.app.loader import built_in, own_flags
    from inherit_mas.core.settings import Settings

    flags = {flag.name: flag for flag in Settings.flags() + own_flags("tasks")}
    takers: dict[str, dict[str, list[str]]] = {}
    for environment in built_in():
        for flag in own_flags(environment) if environment != "tasks" else ():
            texts = takers.setdefault(flag.name, {})
            texts.setdefault(flag.description, []).append(environment)
            flags[flag.name] = replace(flag, description=" ".join(f"{', '.join(e)}: {t}" for t, e in texts.items()))
    return flags


def with_settings(
    *names: str, use: str = "evolve", but: tuple[str, ...] = (), also: tuple[str, ...] = ()
) -> Callable[[Command], Command]:
    """Decorate a command so that it takes settings as flags.

    It gets the flags in `names` or, without any, all that apply to `use`. `but` leaves out flags or whole sections, and
    `also` adds flags.

    It must be registered with `Sections`. The flags that were given arrive as keywords, named as their fields are.
    """

    def decorate(command: Command) -> Command:
        def with_flags() -> Command:
            wanted = (
                f
                for f in declared().values()
                if (use in f.scope or f.name in also) and {f.name, f.section}.isdisjoint(but)
            )
            return _taking(command, [declared()[name] for name in names] or list(wanted))

        bare = _taking(command, [])
        vars(bare)["with_flags"] = with_flags
        return bare

    return decorate


def take_source(
    given: dict[str, Any], data: Path | None = None, tasks: str | None = None, environment: str = ""
) -> "Source":
    """Move the environment's options from `given` into a `Source`, so that only settings are left in `given`."""
    from inherit_mas.benchmarks.base import Source
    from inherit_mas.core.settings import Settings

    options = {name: given.pop(name) for name in list(given) if name not in Settings.model_fields}
    if environment.lower() == "tasks" and data and (columns := getattr(given.get("workflow"), "input_columns", ())):
        options.setdefault("input", columns)  # a team file knows them
    return Source(whole(data), paper=(tasks or "").lower() == "paper", **options)


def whole(path: Path | None) -> Path | None:
    """The absolute path. Paths are stored whole, so that `resume` works from any folder."""
    return path and path.expanduser().absolute()


def _taking(command: Command, flags: "list[Flag]") -> Command:
    @functools.wraps(command)
    def wrapper(context: Context, **arguments: Any) -> None:
        from inherit_mas.core.settings import Settings

        typed = {flag: value for flag in flags if (value := arguments.pop(flag.name)) not in (None, [])}
        given = {flag.field: _read(flag, value) for flag, value in typed.items()}
        spelled = {flag.field: _spelled(flag, context) for flag in typed}
        Settings.of(spelled, **{field: given[field] for field in given if field in Settings.model_fields})
        command(**arguments, **given)

    keyword = functools.partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
    parameters = [p for p in inspect.signature(command).parameters.values() if p.kind is not p.VAR_KEYWORD]
    parameters += [keyword(flag.name, default=None, annotation=_annotation(flag)) for flag in flags]
    parameters += [keyword("context", annotation=Context)]
    vars(wrapper)["__signature__"] = inspect.Signature(parameters)
    wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
    return wrapper


def _annotation(flag: "Flag") -> Any:
    text = flag.description + " Repeatable." * (flag.kind == list[str]) + (flag.shown and f" Default: {flag.shown}.")
    option = Option(metavar=flag.metavar or None, help=text, show_default=False, rich_help_panel=flag.section)
    return Annotated[flag.kind | None, option]


def _spelled(flag: "Flag", context: Context) -> str:
    """The flag or, if its value came from a settings file, the file and its key."""
    source = context.get_parameter_source(flag.name)
    return context.meta["keys"][flag.name] if source and source.name == "DEFAULT_MAP" else flag.spelled


def _read(flag: "Flag", value: Any) -> Any:
    from inherit_mas.core.workflow.graph import Workflow

    if flag.holds is Workflow:
        from inherit_mas.app.team_file import read_team_or_workflow

        return read_team_or_workflow(value.expanduser())
    if get_origin(flag.holds) is dict:
        parts = [text.partition("=") for text in value]
        if not all(name and equals for name, equals, _ in parts):
            raise InputError(f"{flag.spelled} takes the form {flag.metavar}")
        value = [(name.strip(), text) for name, _, text in parts]
    return flag.read(value) if flag.read else whole(value) if flag.kind is Path else value
