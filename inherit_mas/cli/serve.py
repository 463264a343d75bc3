"""`serve`."""

import gc
import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from inherit_mas.cli import flags
from inherit_mas.cli.files import Config
from inherit_mas.cli.options import Data
from inherit_mas.cli.terminal import complain, say
from inherit_mas.core.errors import InputError, missing_extra

if TYPE_CHECKING:
    from inherit_mas.core.environment import Environment


@flags.with_settings(use="serve", but=("Your rows",))
def serve(
    team: Annotated[Path, Argument(metavar="TEAM", help="The team file that `optimize` wrote.")],
    host: Annotated[
        str, Option(metavar="H", help="The address to listen on. Any but loopback needs INHERIT_MAS_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[
        int, Option(metavar="N", min=0, max=65_535, help="The port to listen on, or 0 for any free one.")
    ] = 8000,
    env: flags.TeamEnvironment = "tasks",
    data: Data = None,
    config: Config = None,
    store: Annotated[
        Path | None, Option(metavar="FILE", help="Record every request in this DuckDB file, and reuse its calls.")
    ] = None,
    **given: Any,
) -> None:
    """Serve a saved team over HTTP. OpenAI's clients can call it as if it were a model."""
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise missing_extra("serve", "`serve`")

    from inherit_mas.api.team import Team
    from inherit_mas.app.job import Job
    from inherit_mas.app.loader import open_environment
    from inherit_mas.app.team_file import read_team
    from inherit_mas.core.settings import Settings
    from inherit_mas.models import client
    from inherit_mas.server.listener import TOKEN_VARIABLE, HttpServer, listen, url_of
    from inherit_mas.server.routes import web_app

    spec = read_team(team)
    if env.lower() == "tasks":
        if data:
            raise InputError("rows come with each request: leave out --data, or give its benchmark as --env")
        if (code := [*spec.tools, *spec.hooks]) and given.keys() <= Settings.model_fields.keys():
            raise InputError(
                f"the team was optimised with code that a file cannot hold ({', '.join(code[:5])}): give its "
                "--tools, --mcp, --docs and --authenticate again, or its benchmark or module:name as --env"
            )
        given["question"] = "a task"  # an environment needs one
    source = flags.take_source(given, data)
    settings, token = Settings.of(**given, workflow=spec), os.environ.get(TOKEN_VARIABLE, "").strip()

    # The port comes first, so that one in use is reported before the slow steps.
    with listen(host, port, token) as listener, open_environment(env, source) as environment:
        _require_new_tasks(environment, env)
        job = Job.of(environment, environment.tasks()[:1], settings, use="serve")
        with Team(spec, job, is_typed=False, store=store) as loaded:
            has_agents = any(node.kind == "agent" for node in spec.workflow.nodes)
            for model in job.models.values():
                if model.role == "embedding" or (model.role == "worker" and has_agents):
                    client.warm_up(model)
            gc.freeze()  # or each full collection would walk through all of litellm

            def announce() -> None:
                say(url := url_of(listener))
                sys.stdout.flush()
                complain(f"{url}/docs describes the requests. Ctrl-C stops the server once it has answered them.")

            HttpServer(web_app(loaded, spec, team.stem, token), announce).run([listener])


def _require_new_tasks(environment: "Environment", name: str) -> None:
    """Refuse an environment that looks each task up by its id, since a request is none of its tasks."""
    from inherit_mas.app.own_code import blaming
    from inherit_mas.core.task import Task

    with blaming(f"{name} cannot be served, because it has tools only for its own tasks"):
        environment.tools(task := Task("a request", "a task"))
        environment.first_reads(task)
