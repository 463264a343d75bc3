"""`--config`: flags from a TOML file."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import typer

from inherit_mas.cli.flags import declared
from inherit_mas.core.errors import InputError


def _use_as_defaults(context: typer.Context, path: Path | None) -> None:
    """Make the file's values the flags' defaults, so that they are read like flags and typed flags win."""
    if path is None:
        return
    import difflib

    from inherit_mas.data import read_toml

    flags = {p.name or "": p for p in context.command.params if p.opts[0].startswith("--") and p.name != "config"}
    lists = {"tasks", *(name for name, flag in declared().items() if get_origin(flag.holds) is tuple)}
    defaults: dict[str, Any] = {}
    for key, value in read_toml(path.expanduser()).items():
        if (name := key.lower().replace("-", "_")) not in flags:
            near = difflib.get_close_matches(name, flags, 1)
            hint = f"did you mean {near[0]}?" if near else f"`{context.command_path} --help` lists the flags"
            raise InputError(f"{path}: there is no setting {key!r}; {hint}")
        if name in defaults:
            raise InputError(f"{path}: {name} is set twice")
        flag = flags[name]
        if not flag.multiple and isinstance(value, dict | list) and name not in lists:
            raise InputError(f"{path}: {key} takes one value")
        defaults[name] = list(_words(name, value)) if flag.multiple else ",".join(_words(name, value))
        try:
            flag.process_value(context, defaults[name])
        except typer.BadParameter as error:
            raise InputError(f"{path}: {key}: {error.message}") from None
        context.meta.setdefault("keys", {})[name] = f"{path}: {key}"
        flag.envvar = None  # a file that was named outranks a variable
    context.default_map = defaults


Config = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        is_eager=True,
        callback=_use_as_defaults,
        help="Read flags from a TOML file. Flags on the command line override it.",
    ),
]


def _words(flag: str, value: Any) -> Iterator[str]:
    """The value as it would be typed. A table gives NAME=VALUE for each of its entries."""
    from inherit_mas.core.settings import ModelRole

    if not isinstance(value, dict):
        yield from map(str, value if isinstance(value, list) else [value])
        return
    for name, item in value.items():
        if flag == "option" and name in get_args(ModelRole) and isinstance(item, dict):
            yield from (f"{name}.{word}" for word in _words(flag, item))
        else:
            yield f"{name}={json.dumps(item, default=str) if flag == 'option' else ','.join(_words(flag, item))}"
