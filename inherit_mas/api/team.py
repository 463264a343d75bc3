"""A team that `optimize` found: saved, loaded and run on new tasks."""

import os
import sys
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from inherit_mas.api.blocking import wait_for
from inherit_mas.api.environment import Docs, Tools, python_tasks
from inherit_mas.api.running import Where, opened
from inherit_mas.app.job import Job
from inherit_mas.app.serving import Server
from inherit_mas.app.tasks.reader import ONLY_TASK, TaskTable
from inherit_mas.app.tasks.rows import task_text
from inherit_mas.app.team_file import read_team_or_workflow, save_team
from inherit_mas.core.environment import Environment
from inherit_mas.core.errors import InputError
from inherit_mas.core.settings import Settings, naming_keywords
from inherit_mas.core.task import Task
from inherit_mas.core.team_file import TeamFile
from inherit_mas.core.workflow.graph import Workflow
from inherit_mas.report.plain import plain


class Team:
    """One workflow for all tasks of a kind. Any number of threads and asyncio tasks may run it at once.

    `optimize` returns one, and `Team.load` reads one from its file.

    Example:
        team = Team.load("team.json")
        queue = team.run({"subject": "No card", "body": "It has been two weeks."})
    """

    def __init__(self, file: TeamFile, job: Job, *, is_typed: bool = True, store: Where = None) -> None:
        self._file, self._environment, self._is_typed = file, job.environment, is_typed
        self._resources, self._closing = ExitStack(), threading.Lock()
        self._server = Server(job, None if store is None else self._resources.enter_context(opened(store)))
        self._resources.callback(self._server.close)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        tools: Tools = (),
        docs: Docs = None,
        output: Any = None,
        store: Where = None,
        **settings: Any,
    ) -> Self:
        """Read a team file.

        Args:
            path: A file that `optimize` or `save` wrote.
            tools: The tools that the team was optimised with.
            docs: The documents to search, if it had any.
            output: The type that it was optimised with. Without it, `run` returns plain JSON data.
            store: A path or an open `Store`, to inherit from and to book every request in, under one run.
            **settings: Those of docs/settings.md, such as `model` and `api_base`. A budget is for each request.

        Raises:
            InputError: The file cannot be read as a team, or the tools or the output are other ones.
        """
        with naming_keywords():
            if not isinstance(file := read_team_or_workflow(Path(path).expanduser()), TeamFile):
                raise InputError(f"{path} is a workflow and not a team: `optimize` writes team files")
            environment = python_tasks(TaskTable([Task(ONLY_TASK, "")]), tools, docs=docs, output=output)
            job = serving_job(file, environment, environment.tasks()[0], settings)
            return cls(file, job, is_typed=output is not None, store=store)

    @property
    def workflow(self) -> Workflow:
        """Its nodes, with their instructions, tools and models."""
        return self._file.workflow

    def run(self, task: str | Mapping[str, Any] | Task) -> Any:
        """Do one task, with no call but those of the team's own nodes.

        Args:
            task: A text, a list of chat messages, or a row with the team's input columns.

        Returns:
            The output. For a team with write tools it is the whole reply, whose `actions` are not carried out.

        Raises:
            InputError: The row lacks an input column.
            InheritError: The model gave no output that parses.
            ProviderError: The provider refuses every call.
            Stopped: The budget or the retries ran out.
        """
        return wait_for(self.run_async(task))

    async def run_async(self, task: str | Mapping[str, Any] | Task) -> Any:
        """`run`, on the caller's event loop."""
        file = self._file
        with naming_keywords():
            task = task if isinstance(task, Task) else Task(ONLY_TASK, task_text(task, file.input_columns))
            output = await self._server.serve(task)
        if file.returns_answer and not any(tool.writes for tool in file.tools.values()):
            return self._environment.unwrapped(output)
        return output if self._is_typed else output.model_dump(mode="json", by_alias=True)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the team file. If it holds training rows as worked examples, say so on stderr."""
        said = save_team(self._file, Path(path).expanduser())
        if self._file.examples:
            print(plain(said), file=sys.stderr)

    def close(self) -> None:
        """Let go of the store, if it has one."""
        with self._closing:
            self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Team(nodes={[node.id for node in self.workflow.nodes]}, models={list(self._file.models)})"


def serving_job(file: TeamFile, environment: Environment, task: Task, settings: dict[str, Any]) -> Job:
    """The job of running a team as it is. The roles that make no call take its model, so no other is fetched."""
    fixed = {"workflow": file, "candidates": 1, "checks": False, "meta_model": None, "judge_model": None}
    if extra := sorted(settings.keys() & {*fixed, "judge", "workers", "scheduler"}):
        raise InputError(f"a team is run as it is, in this process: leave out {extra[0]}=")
    return Job.of(environment, [task], Settings.of(**settings | fixed))
