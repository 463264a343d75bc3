"""`--help` in titled sections, as plain text. Typer makes sections only with rich, which is slow to import."""

from collections import defaultdict
from typing import Any

from typer.core import TyperCommand, TyperGroup


class Sections(TyperCommand):
    """A flag's section is its `rich_help_panel`."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
            if row := parameter.get_help_record(ctx):
                sections[getattr(parameter, "rich_help_panel", None) or usual].append(row)
        _write(sections, formatter)


class CommandSections(TyperGroup):
    """With the whole first sentence of each command."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        sections = defaultdict(list)
        for name, command in self.commands.items():
            sections[getattr(command, "rich_help_panel", None) or "Commands"].append(
                (name, command.get_short_help_str(200))
            )
        _write(sections, formatter)


def _write(sections: dict[str, list[tuple[str, str]]], formatter: Any) -> None:
    for title, rows in sections.items():
        with formatter.section(title):
            formatter.write_dl(rows)
