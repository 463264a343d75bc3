"""Plans as the benchmark spells them: a list of apps, and calls such as `a, b = api(#x='literal', #y=name)`."""

import re
from collections.abc import Sequence

from pydantic import BaseModel, Field

from inherit_mas.benchmarks.appbench.catalogue import catalogue, returned_by
from inherit_mas.tools.plan import MAX_ACTIONS, Action
from inherit_mas.tools.references import Reference

_CALL = re.compile(r"(?:[\w\s,]*+=)?\s*+(\w++)\s*+\((.*)\)", re.DOTALL)
# Quotes cannot tell where a literal ends, because those inside one are not escaped. The next argument's name can.
_NEXT_ARGUMENT = re.compile(r"(?:^|,)\s*+#(\w++)\s*+=")


class Spelled(BaseModel):
    """A plan as the benchmark writes it: the apps used, and the text of each call."""

    used_app: list[str] = Field(max_length=MAX_ACTIONS)
    api_results: list[str] = Field(max_length=MAX_ACTIONS)

    def actions(self) -> list[Action]:
        """The calls as actions. A text that is no call becomes an action of no known tool. Nothing is evaluated."""
        actions = []
        producers: dict[str, int] = {}
        for number, text in enumerate(self.api_results, 1):
            api, spelled = parse_call(text) or ("", {})
            tool = f"{self._app(number, api)}.{api}"
            arguments = {name: _value(value, producers, number) for name, value in spelled.items()}
            actions.append(Action(tool=tool, arguments=arguments))
            producers |= dict.fromkeys(returned_by(tool), number)
        return actions

    def _app(self, number: int, api: str) -> str:
        """The app in the call's position or, if the lists differ in length, the first listed that has the API."""
        apps: Sequence[str] = [app.strip() for app in self.used_app]
        if len(apps) == len(self.api_results):
            return apps[number - 1]
        return next((app for app in apps if f"{app}.{api}".lower() in catalogue()), "")


def parse_call(text: str) -> tuple[str, dict[str, str]] | None:
    """The API's name and each argument's text, with its quotes."""
    if not (call := _CALL.fullmatch(text.strip())):
        return None
    before, *parts = _NEXT_ARGUMENT.split(call[2])
    if before.strip():
        return None
    return call[1], {name: value.strip() for name, value in zip(parts[::2], parts[1::2], strict=True)}


def _value(text: str, producers: dict[str, int], number: int) -> str:
    """An argument's value: a literal or, for a bare name, a reference to the latest call that returns it.

    If none does, the call is left referring to itself, which the checks then report.
    """
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    name = text.lower()
    if not name.isidentifier() or name in ("true", "false"):
        return text
    return str(Reference(producers.get(name, number), (name,)))
