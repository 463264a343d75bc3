"""Write tools in groups, which a team must be granted before its plan may call them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from inherit_mas.core.tool import Tool


@dataclass(frozen=True)
class App:
    name: str
    description: str


@dataclass(frozen=True, kw_only=True)
class AppTool(Tool):
    """One API of an app. Its name is `App.api`."""

    app: App


def apps_of(tools: Sequence[Tool]) -> dict[App, list[str]]:
    """Each app with the names of its APIs."""
    apps: dict[App, list[str]] = {}
    for tool in tools:
        if isinstance(tool, AppTool):
            apps.setdefault(tool.app, []).append(tool.name.partition(".")[2])
    return apps


def is_permitted(tool: Tool, grants: Collection[str]) -> bool:
    return not isinstance(tool, AppTool) or tool.app.name in grants


def unavailable(name: str, writers: Sequence[Tool], grants: Collection[str]) -> str | None:
    """Why a plan may not call the tool of this name, if it may not."""
    app, _, api = name.rpartition(".")
    if tool := next((tool for tool in writers if tool.name == name), None):
        return None if is_permitted(tool, grants) else f"no agent was granted the app {app}"
    apps = {known.name: apis for known, apis in apps_of(writers).items()}
    if not apps:
        return f"there is no write tool {name!r}"
    homes = " and ".join(known for known, apis in apps.items() if api in apis)
    problem = f"{app} has no API {api!r}" if app in apps else f"there is no app {app!r}"
    return f"{problem}; {api} belongs to {homes}" if homes else problem
