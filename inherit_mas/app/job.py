"""A job: tasks and settings, checked before the store is touched or a token is spent."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager, nullcontext
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import TypeAdapter

from inherit_mas.app.loader import load_environment, open_environment, runs_own_code, select_tasks
from inherit_mas.app.methods import find_method, for_method, is_own, own_method
from inherit_mas.app.own_code import find
from inherit_mas.app.prompts import overrides
from inherit_mas.app.tasks.servers import refuse_secrets
from inherit_mas.app.team_file import describe_team, fit, require_what_was_learned
from inherit_mas.app.tracing import require_tracing
from inherit_mas.benchmarks.base import Source
from inherit_mas.core.declared import Use
from inherit_mas.core.environment import Environment
from inherit_mas.core.errors import InputError
from inherit_mas.core.grades import GRADED
from inherit_mas.core.logs import log
from inherit_mas.core.settings import Settings
from inherit_mas.core.task import Task, identity, is_personal
from inherit_mas.core.team import TeamSpec
from inherit_mas.core.text import as_text
from inherit_mas.core.workflow.graph import Workflow
from inherit_mas.evolution.context import Method, PreparingEnvironment
from inherit_mas.evolution.judge import FunctionJudge, Judge, JudgeFunction, ModelJudge
from inherit_mas.evolution.lineage import PROMPT_VERSION
from inherit_mas.extensions.designer import load_designer
from inherit_mas.extensions.procedures.personal import vet
from inherit_mas.models import client
from inherit_mas.models.endpoints import without_secrets
from inherit_mas.models.model import Model, models_for
from inherit_mas.models.types import Usage
from inherit_mas.runtime.documents import corpora_to_embed
from inherit_mas.runtime.limits import concurrency_of
from inherit_mas.runtime.spec import TaskSpec
from inherit_mas.tools.plan import groups_of
from inherit_mas.tools.version import run_version
from inherit_store import Store
from inherit_store.batches import MAX_BYTES
from inherit_store.store import EVERY_ROW

if TYPE_CHECKING:
    from inherit_mas.extensions.designer import Designer

_FORMAT_1_LOCAL = "local/HuggingFaceTB/SmolLM2-360M-Instruct"
"""What `local` meant in a run whose settings do not number its prompts."""
_NOT_WITH_RECALL = {
    "workflow": "would replace the workflow that you gave",
    "shard": "needs the winners of all earlier tasks, which no shard has",
}


@dataclass(frozen=True)
class Origin:
    """How to load a run's environment again, for `resume`, `apply` and `export`."""

    name: str
    source: Source
    folder: Path | None = None
    """Where the user's own code was started. It always runs there, so its relative paths keep their meaning."""

    @classmethod
    def here(cls, name: str, source: Source, settings: Settings) -> Self:
        refuse_secrets(source.options.get("mcp", ()))
        has_own_code = settings.judge or is_own(settings.method) or runs_own_code(name, source)
        return cls(name, source, Path.cwd() if has_own_code else None)

    @classmethod
    def of_run(cls, store: Store, run_id: str) -> Self:
        settings = _stored_settings(store, run_id)
        if settings["method"] == "review":
            raise InputError(f"run {run_id} reviewed a plan: run `review` again, which inherits what it paid for")
        if settings["method"] == "serve":
            raise InputError(f"run {run_id} holds the requests that a team served, and has nothing to go on with")
        if not (stored := settings.get("origin")):
            raise InputError(
                f"run {run_id} was made from Python: call `evolve` or `evolve_many` again, "
                "which inherits what it paid for, and use its result"
            )
        return TypeAdapter(cls).validate_python(stored)

    def load(self) -> Environment:
        """Load the environment of a benchmark. For the user's own code and MCP servers, use `opened`."""
        return load_environment(self.name, self.source)

    @contextmanager
    def opened(self) -> Iterator[Environment]:
        """Load the environment in the folder where it was first started, and keep its MCP servers running."""
        if self.folder and not self.folder.is_dir():
            raise InputError(f"the run's own code was started in {self.folder}, which no longer exists")
        with chdir(self.folder) if self.folder else nullcontext(), open_environment(self.name, self.source) as loaded:
            yield loaded


@dataclass(frozen=True)
class Job:
    """Tasks with the settings, method and models that will work on them."""

    environment: Environment
    tasks: Sequence[Task]
    settings: Settings
    origin: Origin | None
    method: Method
    models: Mapping[str, Model]
    designer: "Designer | None"
    judge: Judge
    team: TeamSpec
    """The team's description. Its workflow is the one that was given, or else a single agent."""
    code: str | None
    """The version of the code that does the work, if the job came from the command line."""

    @classmethod
    def of(
        cls,
        environment: Environment,
        tasks: Sequence[Task],
        settings: Settings,
        origin: Origin | None = None,
        *,
        judge: JudgeFunction | None = None,
        method: Method | str | None = None,
        use: Use = "evolve",
    ) -> Self:
        """Check the tasks, settings and models, and build the job. Bad input raises InputError.

        `judge` and `method` are the functions that the settings name, if the caller has them already.
        """
        settings = for_method(_for_use(settings, use))
        if settings.team:
            fit(environment, tasks[0], settings.team, with_output=use != "optimize")
            if missing := [name for name in settings.team.withheld if not settings.has(name)]:
                log().warning("the team was optimised with settings that its file does not hold", give=missing)
        method = own_method(method, settings.method) if callable(method) else find_method(settings.method)
        # After the method, which may declare some prompts.
        settings = settings.model_copy(update={"prompts": overrides(settings.prompts) or None})
        if settings.replace_model:  # a team would have taken it
            raise InputError("--replace-model is for a saved team: give one, or name the model with --model")
        if settings.recall and (other := next((n for n in _NOT_WITH_RECALL if getattr(settings, n)), None)):
            raise InputError(f"--recall {_NOT_WITH_RECALL[other]}: leave out --{other} or --recall")
        if settings.trace:
            require_tracing()
        grammar = TaskSpec(environment, tasks[0]).grammar
        if settings.workflow:
            workflow = _with_writes_named(settings.workflow, environment, tasks[0])
            settings = settings.model_copy(update={"workflow": workflow})
            if problem := grammar.problem(workflow):
                raise InputError(f"the workflow does not fit {environment.name}: {problem}")
        team = describe_team(environment, tasks, settings, settings.workflow or grammar.minimal())
        if use != "optimize":
            require_what_was_learned(team, settings)
        if team.stale_thresholds:
            log().warning(
                "a threshold of this team was fitted to another model, so its precision and cost may differ. "
                "To fit it again, update the team on a hundred new rows or more"
            )
        if settings.embeddings:
            corpora_to_embed(TaskSpec(environment, tasks[0]))
        if settings.judge:
            judge = find(settings.judge) if judge is None else judge
            if settings.judge_model and not settings.review:
                raise InputError("--judge takes the place of --judge-model: give only one of them")
        if not isinstance(environment, PreparingEnvironment):
            for task in filter(is_personal, tasks):
                vet(task, environment.tools(task))
        designer = load_designer(settings.designer) if settings.designer else None
        if designer and (seen := sum(designer.learned_from(identity(task)) for task in tasks)):
            log().warning("the designer learned from some of these tasks, so their scores are too kind", tasks=seen)
        only_classifies = use != "optimize" and all(node.kind == "classifier" for node in team.workflow.nodes)
        chats = not only_classifies or team.takes_procedures or settings.review or environment.headline_metric == GRADED
        models = models_for(settings, chats=chats)
        for model in models.values():
            if settings.budget_usd is not None and client.price(model, Usage()) is None:
                raise InputError(
                    f"--budget-usd needs a price for {model.name}: give dollars for a million prompt and "
                    f"completion tokens, as in --price {model.name}=0.15,0.60"
                )
        code = run_version(method, judge, type(environment)) if origin else None
        chosen = FunctionJudge(judge) if settings.judge and judge is not None else ModelJudge()
        return cls(environment, tasks, settings, origin, method, models, designer, chosen, team, code)

    def serving(self, team: TeamSpec) -> "Job":
        """Build the job that serves a team which this job found, with the same addresses, secrets and prices."""
        kept = Settings.fields_where(lambda flag: "serve" in flag.scope) - {"budget_tokens", "budget_usd", "reuse"}
        given = self.settings.model_dump(include=kept - {"meta_model"}, exclude_defaults=True)
        used = {model.name for role, model in self.models.items() if role == "worker" or model.name in team.model_names}
        given["prices"] = {name: price for name, price in self.settings.prices.items() if name in used}
        return Job.of(self.environment, self.tasks[:1], Settings.of(**given, workflow=team), use="serve")

    @classmethod
    @contextmanager
    def of_run(cls, store: Store, run_id: str, **changes: Any) -> Iterator[Self]:
        """Rebuild the job of a stored run, with some settings changed."""
        origin = Origin.of_run(store, run_id)
        settings, then = settings_of_run(store, run_id, changes)
        # By hash, since the texts may be more than one query can return.
        sql = "SELECT task_id, sha256(task) FROM results WHERE run_id = ? ORDER BY position"
        hashes = store.sql(sql, [run_id], max_rows=EVERY_ROW).pairs()
        with origin.opened() as environment:
            tasks = select_tasks(environment, list(hashes))
            if changed := [t.id for t in tasks if sha256(identity(t).encode()).hexdigest() != hashes[t.id]]:
                raise InputError(
                    f"task {changed[0]} has changed since run {run_id} began: "
                    "start a new run, which inherits all that still applies"
                )
            job = cls.of(environment, tasks, settings, origin)
            job.require_endpoints(run_id, then["endpoints"])
            if job.designer and job.designer.digest != then["designer_digest"]:
                raise InputError(f"{settings.designer} has changed since run {run_id} began: start a new run")
            yield job

    def require_endpoints(self, run_id: str, then: Mapping[str, str]) -> None:
        """Refuse to go on with a run whose models would now be other ones."""
        for role, model in self.models.items():
            if model.weights and model.endpoint != then[role]:
                raise InputError(f"{model.name} has other weights than in run {run_id}: start a new run")
            if model.endpoint != then[role]:
                was, now = (url or "the provider's default" for url in (then[role], model.endpoint))
                raise InputError(
                    f"run {run_id} had {model.name} at {was}, and it would now be at {now}: "
                    "set the provider's variables as they were"
                )

    @property
    def concurrency(self) -> int:
        return concurrency_of(self.settings, self.models)

    def stored_settings(self) -> dict[str, Any]:
        """Return what is stored as the run's settings: no secrets, and all that `resume` has to compare."""
        settings = self.settings.model_dump(mode="json")
        settings["options"] = without_secrets(settings["options"])
        settings["endpoints"] = {role: model.endpoint for role, model in self.models.items()}
        settings["roles"] = {role.name: role.description for role in self.environment.roles}
        settings["prompt_version"], settings["code"] = PROMPT_VERSION, self.code
        settings["headline"], settings["answer_path"] = self.environment.headline_metric, self.environment.answer_path
        if self.settings.team and len(as_text(settings["team"])) > MAX_BYTES // 4:
            settings["team"], settings["team_left_out"] = None, True
        settings["designer_digest"] = self.designer and self.designer.digest
        return settings | {"origin": self.origin and TypeAdapter(Origin).dump_python(self.origin, mode="json")}


def settings_of_run(store: Store, run_id: str, changes: dict[str, Any]) -> tuple[Settings, dict[str, Any]]:
    """A stored run's settings with some changed, and what else was stored with them."""
    stored = _stored_settings(store, run_id)
    then = {name: stored.pop(name) for name in list(stored) if name not in Settings.model_fields}
    if then.get("team_left_out"):
        raise InputError(
            f"the team of run {run_id} was too large to keep: start the run again, which inherits its calls"
        )
    if "prompt_version" not in then:
        stored |= {name: _FORMAT_1_LOCAL for name in ("model", "meta_model", "judge_model") if stored[name] == "local"}
        stored["prices"] = {_FORMAT_1_LOCAL if name == "local" else name: usd for name, usd in stored["prices"].items()}
    # A run from before these were added goes on without them.
    stored = {"free_edits": False, "confidence": "split" in then} | stored
    if secrets := changes.get("options"):
        if public := without_secrets(secrets):
            raise InputError(f"--option {next(iter(public))} would change the run: `resume` takes only secrets")
        changes = changes | {"options": _merged(stored["options"], secrets)}
    if changes.keys() & {"workers", "scheduler"}:  # either replaces the other
        stored |= {"workers": None, "scheduler": None}
    return Settings.of(**stored | changes), then


def _for_use(settings: Settings, use: Use) -> Settings:
    """Refuse the settings that do not apply. A served team passes over them, so that one dict can serve for both."""
    unused = [flag for flag in settings.unused_by(use) if flag.field != "workflow"]
    if use != "serve":
        whose = "does not apply to `optimize`" if use == "optimize" else "is only for `optimize`"
        if unused:
            raise InputError(f"{unused[0].spelled} {whose}")
        return settings
    if unused:
        log().warning("a team is run as it is, so these are not used", settings=[flag.field for flag in unused])
    defaults = {flag.field: Settings.model_fields[flag.field].default for flag in unused}
    return Settings.of(**dict(settings) | defaults | {"candidates": 1, "checks": False})


def _with_writes_named(workflow: Workflow, environment: Environment, task: Task) -> Workflow:
    """Move any groups of write tools that a workflow file lists among its nodes' tools into its `writes`."""
    groups = {group.name for group in groups_of(environment.tools(task))}
    nodes = (node.but(tools=tuple(tool for tool in node.tools if tool not in groups)) for node in workflow.nodes)
    return Workflow(
        nodes=tuple(nodes), writes=tuple(dict.fromkeys([*workflow.writes, *sorted(workflow.grants & groups)]))
    )


def _merged(stored: Any, given: Any) -> Any:
    """Merge two values, dict by dict, so that a secret header is added to the stored headers."""
    if isinstance(stored, dict) and isinstance(given, dict):
        return stored | {name: _merged(stored.get(name), value) for name, value in given.items()}
    return given


def _stored_settings(store: Store, run_id: str) -> dict[str, Any]:
    return dict(store.sql("SELECT settings FROM runs WHERE run_id = ?", [run_id]).rows[0][0])
