"""The pages that are generated from the source. Run as a module, this rewrites them."""

import importlib
import re
from pathlib import Path

import griffe
from typer import Context
from typer.main import get_command

from inherit_mas.cli import app, flags
from inherit_mas.core.settings import Settings

ROOT = Path(__file__).parents[1]
NOTICE = "Generated from the source by `make docs`."
PUBLIC_MEMBERS = {
    "TaskContext": "task settings candidates has_room single_agent first_proposal evaluate ask",
    "Candidate": "round proposal workflow output valid score findings judgement completed",
    "Workflow": "nodes writes output with_nodes replacing",
    "ModelRequest": "kind task text tools may_call results schema messages body reply tokens",
    "ExecutionOptions": "attempt temperature max_turns max_tool_calls",
}


def python_page():
    loader = griffe.GriffeLoader(search_paths=[ROOT, ROOT / "store"], docstring_parser="google")
    package, _ = loader.load("inherit_mas"), loader.load("inherit_store")
    parts = ["# Python reference", NOTICE]
    for module in (package, package["methods"], package["testing"]):
        parts.append(f"## {module.path}")
        for name in sorted(importlib.import_module(module.path).__all__, key=lambda name: (name[0].isupper(), name)):
            found = module[name].final_target
            parts += [f"### {name}", *_described(found)]
            parts += _members(found) if found.is_class else []
    return "\n\n".join(filter(None, parts)) + "\n"


def _members(kind):
    listed = PUBLIC_MEMBERS.get(kind.name)
    members = [m for name, m in kind.members.items() if (name in listed.split() if listed else name[0] != "_")]
    fields = [member for member in members if member.is_attribute]
    if plain := [f"`{field.name}`{_default(field)}" for field in fields if not field.docstring]:
        yield f"It has {', '.join(plain)}."
    yield "\n".join(f"- `{f.name}`{_default(f)}: {_line(f.docstring.value)}" for f in fields if f.docstring)
    for method in (member for member in members if member.is_function and member.docstring):
        yield f"#### {kind.name}.{method.name}"
        yield from _described(method)


def _default(field):
    return f" (default {field.value})" if isinstance(field.value, str) and field.value not in ("''", "None") else ""


def _described(found):
    if found.is_function:
        yield f"`{'await ' * ('async' in found.labels)}{found.name}({', '.join(_parameters(found))})`"
    for section in found.docstring.parse(warnings=False) if found.docstring else ():
        match section.kind.value:
            case "text":
                yield section.value
            case "parameters":
                yield "\n".join(f"- `{item.name}`: {_line(item.description)}" for item in section.value)
            case "raises":
                yield "\n".join(f"- Raises `{item.annotation}`: {_line(item.description)}" for item in section.value)
            case "returns" | "yields":
                yield f"Gives: {_line(' '.join(item.description for item in section.value))}"
            case "admonition":
                yield f"```text\n{re.sub('```.*', '', section.value.description).strip()}\n```"


def _parameters(function):
    starred = False
    for parameter in function.parameters:
        if parameter.kind is griffe.ParameterKind.keyword_only and not starred:
            starred = True
            yield "*"
        if parameter.kind is griffe.ParameterKind.var_keyword:
            yield f"**{parameter.name}"
        elif parameter.name not in ("self", "cls"):
            yield parameter.name + ("" if parameter.default is None else f"={parameter.default}")


def _line(text):
    return " ".join(text.split())


def commands_page():
    parts = ["# Commands", f"{NOTICE} The flags that commands share are in [settings](settings.md)."]
    for name, command in _commands("inherit-mas", get_command(app)):
        context, shared = Context(command), {flag.spelled for flag in flags.declared().values()}
        own = [parameter for parameter in command.get_params(context) if parameter.name != "help"]
        settings = [f"`{p.opts[0]}`" for p in own if getattr(p, "rich_help_panel", None) and p.opts[0] in shared]
        records = (p.get_help_record(context) for p in own if f"`{p.opts[0]}`" not in settings)
        lines = [
            f"- `{typed.removesuffix(' <str>')}`{f': {_line(text)}' if text else ''}"
            for typed, text in filter(None, records)
        ]
        parts += [f"## {name}", _line(command.help), "\n".join(lines), settings and f"Settings: {', '.join(settings)}."]
    return "\n\n".join(filter(None, parts)) + "\n"


def _commands(name, command):
    if not hasattr(command, "commands"):
        yield name, command
    for word, child in getattr(command, "commands", {}).items():
        yield from _commands(f"{name} {word}", child)


def settings_page():
    rows = [["Flag", "Keyword", "Default", "Meaning"], ["---"] * 4]
    for flag in flags.declared().values():
        typed = f"{flag.spelled}, --no-{flag.spelled[2:]}" if flag.kind is bool else f"{flag.spelled} {flag.metavar}"
        keyword = f"`{flag.field}`" if flag.field in Settings.model_fields else ""
        rows.append([f"`{typed}`", keyword, flag.shown, flag.description + " Repeatable." * (flag.kind == list[str])])
    table = "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |\n" for row in rows)
    page = (ROOT / "docs/settings.md").read_text("utf-8")
    return re.sub(r"(?s)(?<=<!-- table -->\n).*(?=<!-- end -->)", lambda _: f"\n{table}\n", page)


GENERATED = {"reference.md": python_page, "commands.md": commands_page, "settings.md": settings_page}

if __name__ == "__main__":
    for name, page in GENERATED.items():
        (ROOT / "docs" / name).write_text(page(), "utf-8")
