"""A team that `optimize` found: saved, loaded and run on new tasks."""

import os
import sys
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from inherit_mas.api.arguments import Check, Column, Metric, Where, environment_of, opened
from inherit_mas.api.batch import Batch
from inherit_mas.api.evolve_many import batch_of
from inherit_mas.api.waiting import carry_out, wait_for
from inherit_mas.app.evolution_run import EvolutionRun
from inherit_mas.app.gate import gate, require_gate
from inherit_mas.app.job import Job
from inherit_mas.app.loader import select_tasks
from inherit_mas.app.serving import Server
from inherit_mas.app.tasks.environment import Docs, Tools
from inherit_mas.app.tasks.personal import personal_fields
from inherit_mas.app.tasks.reader import ONLY_TASK
from inherit_mas.app.tasks.rows import task_text
from inherit_mas.app.team_file import read_team, save_team
from inherit_mas.core.environment import Environment, Passage
from inherit_mas.core.errors import Abstained, GateFailed, InputError
from inherit_mas.core.settings import Settings, naming_keywords
from inherit_mas.core.task import Task, is_personal
from inherit_mas.core.team import TeamSpec
from inherit_mas.core.workflow.graph import Workflow
from inherit_mas.extensions.procedures.personal import vet
from inherit_mas.report.plain import plain

Request = str | Mapping[str, Any] | Task


@dataclass(frozen=True, kw_only=True)
class Reply:
    """A team's answer to one task, with its confidence, citations and cost."""

    output: Any
    """The output, as `Team.run` returns it, or None if the team abstained."""
    confidence: float | None
    """How sure the team is, from 0 to 1. Only a classifier, a stage of a cascade and a team with `min_precision`
    measure this. For any other it is None."""
    abstained: bool
    """Whether the team withheld its output, because it was less sure than its `min_precision` allows."""
    citations: Sequence[Any]
    """The sentences that an answer from documents cites, each with a `title`, a `sentence` number and its `text`."""
    nodes: Sequence[str]
    """The ids of the nodes that ran."""
    ledger: dict[str, Any]
    """What the request cost: `spent_tokens`, `spent_completion_tokens`, `inherited_tokens` and `spent_usd`, which is
    None if a price is unknown."""


class Team:
    """A finished team of agents, which you can run on new tasks of the kind that it was optimised for.

    `optimize` returns one, and `Team.load` reads one from its file. Any number of threads and asyncio tasks may run it
    at once.

    Example:
        team = Team.load("team.json")
        queue = team.run({"subject": "No card", "body": "It has been two weeks."})
    """

    def __init__(self, spec: TeamSpec, job: Job, *, is_typed: bool = True, store: Where = None) -> None:
        self._spec, self._environment, self._is_typed = spec, job.environment, is_typed
        self._resources, self._closing = ExitStack(), threading.Lock()
        self._job, self._store = job, None if store is None else self._resources.enter_context(opened(store))
        self._server = Server(job, self._store)
        self._resources.callback(self._server.close)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        tools: Tools = (),
        docs: Docs = None,
        output: Any = None,
        authenticate: Callable[[Task], bool | Awaitable[bool]] | None = None,
        check: Check[Any] = None,
        environment: Environment | None = None,
        store: Where = None,
        **settings: Any,
    ) -> Self:
        """Load a team from its file. A file holds no code, so pass the tools and functions that the team had.

        Args:
            path: A file that `optimize` or `save` wrote.
            tools: The tools that the team was optimised with.
            docs: The documents to search, if it had any.
            output: The type that it was optimised with. Without it, `run` returns plain JSON data.
            authenticate: A function of a `Task`. No agent starts unless it returns True.
            check: A function that says what is wrong with an output, as in `optimize`. A failure raises `CheckFailed`.
            environment: The `Environment` that it was optimised on, if any. It replaces the five arguments above.
            store: A path or an open `Store`. The team reuses its calls, and records all requests there as one run.
            **settings: Any setting in docs/settings.md, such as `model` and `api_base`. A budget is for each request.

        Raises:
            InputError: The file cannot be read as a team, or code that the team had is missing or has changed.
        """
        with naming_keywords():
            spec = read_team(Path(path))
            if "workflow" in settings:
                raise InputError("a team is run as it is: leave out workflow=")
            chosen = Settings.of(**settings, workflow=spec)
            own = {"tools": tools, "docs": docs, "output": output, "authenticate": authenticate, "check": check}
            is_typed = environment is not None or output is not None
            environment = environment_of(environment or ["a task"], **own)
            job = Job.of(environment, environment.tasks()[:1], chosen, use="serve")
            if check is not None:
                job = replace(job, settings=job.settings.model_copy(update={"checks": True}))
            return cls(chosen.team or spec, job, is_typed=is_typed, store=store)

    @property
    def workflow(self) -> Workflow:
        """The team's workflow: its nodes, with their instructions, tools and models."""
        return self._spec.workflow

    def run(self, task: Request) -> Any:
        """Run the team on one task, and return its output. No judge is called.

        Args:
            task: A text, a list of chat messages, or a row with the team's input columns.

        Returns:
            The output. For a team with write tools it is the whole reply, whose `actions` are not carried out.

        Raises:
            Abstained: The team has a `min_precision`, and is not sure enough.
            InputError: The row lacks an input column.
            InheritError: Authentication did not pass, or the model gave no output that parses.
            CheckFailed: The output failed the `check` that `load` was given.
            ProviderError: The provider refuses every call.
            Stopped: The budget or the retries ran out.
        """
        return wait_for(self.run_async(task))

    async def run_async(self, task: Request) -> Any:
        """The async form of `run`."""
        if (reply := await self.respond_async(task)).abstained:
            raise Abstained(
                f"the team's confidence is {reply.confidence:g}, below its {self.workflow.output.threshold:g}"
            )
        return reply.output

    def respond(self, task: Request) -> Reply:
        """Run the team on one task, and return the output with its confidence, citations, nodes and cost.

        Unlike `run`, this does not raise an error if the team abstains.
        """
        return wait_for(self.respond_async(task))

    async def respond_async(self, task: Request) -> Reply:
        """The async form of `respond`."""
        spec = self._spec
        with naming_keywords():
            candidate, ledger = await self._server.serve(self._task(task))
        assert candidate.output
        data = candidate.output.model_dump(mode="json", by_alias=True)
        if spec.returns_answer and not any(tool.writes for tool in spec.tools.values()):
            output = self._environment.unwrapped(candidate.output)
        else:
            output = candidate.output if self._is_typed else data
        return Reply(
            output=None if candidate.abstained else output,
            confidence=candidate.confidence,
            abstained=candidate.abstained,
            citations=[_with_text(passage) for passage in candidate.final.cited],
            nodes=[run.node.id for run in candidate.nodes if not run.skipped],
            ledger=ledger.totals | {"spent_completion_tokens": ledger.spent_completion_tokens},
        )

    def messages(self, task: Request) -> list[dict[str, Any]]:
        """Return the first request that `run` would send, as chat messages with a `role` and a `content`.

        No chat model is called, but the reads that come before the request are made. The list is empty if the team
        needs no chat model for this task.
        """
        with naming_keywords():
            return wait_for(self._server.first_request(self._task(task)))

    # fmt: off
    def evaluate(
        self, rows: Any, *, input: Column | Sequence[Column] = None, answer: Column = None, id: Column = None,
        encoding: str | None = None, sheet: str | None = None, quotes: str | None = None, metric: Metric = None,
        fail_under: float | None = None, against: "Team | None" = None, store: Where = None, progress: bool = True,
        **settings: Any,
    ) -> Batch[Any]:
        """Score the team on rows with answers. The arguments not listed here are those of `evolve_many`.

        Args:
            fail_under: Raise `GateFailed` if the first of the batch's `metrics` is below this score.
            against: Another team to score on the same rows. Raise `GateFailed` if the paired 95% interval shows that
                the other team is better.
            store: Where calls and results are kept. The default is the team's own store, or else as in `evolve_many`.
            **settings: Settings to change for this call, such as `offline`. A budget is for all the rows together.

        Example:
            print(team.evaluate("held_out.csv", answer="queue", fail_under=0.9).metrics)
        """
        read = partial(
            environment_of, rows, input=input, answer=answer, id=id, encoding=encoding, sheet=sheet, quotes=quotes,
            metric=metric,
        )
        # fmt: on
        with naming_keywords():
            if not isinstance(against, Team | None):
                raise InputError('against takes a team, as in against=Team.load("old.json")')
            jobs = [team._scoring(read, settings) for team in (self, against) if team]
            return wait_for(_evaluate(jobs, fail_under, store or self._store, progress=progress))

    def _scoring(self, read: Callable[..., Environment], changes: dict[str, Any]) -> Job:
        environment = read(self._spec, like=self._environment)
        settings = Settings.of(**dict(self._job.settings) | {"checks": True} | changes | {"workflow": self._spec})
        return Job.of(environment, select_tasks(environment, None), settings)

    def _task(self, given: Request) -> Task:
        if isinstance(given, Task):
            task_text(given.text)  # refuses one that is empty or too long
            task = given
        else:
            personal = personal_fields(given) if self._spec.takes_procedures and isinstance(given, Mapping) else {}
            task = Task(ONLY_TASK, task_text(given, self._spec.input_columns), **personal)
        if is_personal(task):
            vet(task, self._environment.tools(task))
        return task

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the team to a JSON file. If that holds any of your training rows, a note on stderr says so."""
        said = save_team(self._spec, Path(path).expanduser())
        if self._spec.examples:
            print(plain(said), file=sys.stderr)

    def close(self) -> None:
        """Release the team's store, if it has one."""
        with self._closing:
            self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Team(nodes={[node.id for node in self.workflow.nodes]}, models={list(self._spec.models)})"


async def _evaluate(jobs: Sequence[Job], fail_under: float | None, store: Where, *, progress: bool) -> Batch[Any]:
    await require_gate(jobs, fail_under)
    with opened(store) as held:
        runs, batches = [EvolutionRun(held, job, keep_winners=True) for job in jobs], []
        for run in runs:
            await carry_out(run, progress=progress)
            batches.append(batch_of(run))
        if reasons := gate(runs[0], runs[1] if runs[1:] else None, fail_under)["reasons"]:
            error = GateFailed("; ".join(reasons))
            error.batch = batches[0]
            raise error
        return batches[0]


def _with_text(passage: Passage) -> dict[str, Any]:
    citation = passage.citation if isinstance(passage.citation, dict) else {"citation": passage.citation}
    return citation | {"text": passage.text}
