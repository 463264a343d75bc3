"""`--help` in titled sections, as plain text. Typer makes sections only with rich, which is slow to import."""

from collections import defaultdict
from typing import Any

from typer import Typer
from typer.core import TyperCommand, TyperGroup
from typer.main import get_command


class Sections(TyperCommand):
    """A command whose help lists its flags in sections, by their `rich_help_panel`."""

    def get_params(self, ctx: Any) -> list[Any]:
        # The flags of `with_settings` need pydantic, so they are made only for the command that is used.
        if with_flags := getattr(self.callback, "with_flags", None):
            app = Typer(add_completion=False)
            app.command()(with_flags())
            complete = get_command(app)
            self.params, self.callback = complete.params, complete.callback
        return super().get_params(ctx)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
            if row := parameter.get_help_record(ctx):
                sections[getattr(parameter, "rich_help_panel", None) or usual].append(row)
        _write(sections, formatter)


class CommandSections(TyperGroup):
    """A group whose help lists its commands in sections, each with its whole first sentence."""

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
