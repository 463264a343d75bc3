"""Team files: describing a team, saving and reading it, and setting up an environment to run a saved one."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import jsonschema
from pydantic import AfterValidator, BaseModel, Field, WithJsonSchema, create_model

from inherit_mas.app.tasks.environment import Answer, CitedAnswer, Tasks
from inherit_mas.core.environment import Environment
from inherit_mas.core.errors import InputError, explain
from inherit_mas.core.hashing import canonical
from inherit_mas.core.schemas import Schema, inlined, sketch, strict
from inherit_mas.core.settings import Settings
from inherit_mas.core.task import Task, is_personal
from inherit_mas.core.team import FORMAT, TeamSpec, ToolSignature, WorkedExamples, is_address, is_team_file
from inherit_mas.core.tool import Tool
from inherit_mas.core.workflow.graph import Workflow
from inherit_mas.core.workflow.roles import Role
from inherit_mas.data import read_json
from inherit_mas.models.endpoints import without_secrets
from inherit_mas.runtime.spec import output_schema

_HOOKS = ("authenticate", "first_reads", "further_reads", "passages")


def describe_team(environment: Environment, tasks: Sequence[Task], settings: Settings, workflow: Workflow) -> TeamSpec:
    """The team that these settings make of an environment."""
    takes_procedures, old = any(map(is_personal, tasks)), settings.team
    saved, withheld = _saved_settings(settings, calls_meta=takes_procedures)
    # Unchecked, since the environment and the settings have been.
    return TeamSpec.model_construct(
        format=FORMAT,
        workflow=workflow,
        models=(settings.model, *settings.node_models),
        settings=saved,
        prompts=settings.prompts if isinstance(settings.prompts, dict) else {},
        brief=environment.brief,
        roles={role.name: role.description for role in environment.roles},
        input_columns=environment.input_columns if isinstance(environment, Tasks) else (),
        takes_procedures=takes_procedures,
        output_schema=output_schema(environment.output),
        returns_answer=_returns_answer(environment),
        reasoning_field=environment.reasoning_field,
        citation_field=environment.citation_field,
        max_turns=environment.max_turns,
        max_tool_calls=environment.max_tool_calls,
        tools={tool.name: _signature(tool) for tool in environment.tools(tasks[0])},
        hooks=_hooks(environment),
        withheld=withheld,
        stale_thresholds=bool(
            old and (old.stale_thresholds or old.has_threshold_on({old.models[0]} - {settings.model}))
        ),
        classifier=old.classifier if old else None,
        examples=old.examples if old else WorkedExamples(),
    )


def _saved_settings(settings: Settings, *, calls_meta: bool) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The settings that shape a served request, and the names of those among them that a file must not hold."""
    kept = Settings.fields_where(lambda flag: flag.saved) - (set() if calls_meta else {"meta_model"})
    saved = settings.model_dump(mode="json", include=kept, exclude_defaults=True)
    unused = ("judge.",) if calls_meta else ("judge.", "meta.")
    options = {name: value for name, value in saved.pop("options", {}).items() if not name.startswith(unused)}
    public = {name: value for name, value in without_secrets(options).items() if not is_address(name)}
    withheld = ["api_base"] * bool(settings.api_base) + [name for name in options if options[name] != public.get(name)]
    return saved | ({"options": public} if public else {}), tuple(withheld)


def _returns_answer(environment: Environment) -> bool:
    try:
        return environment.unwrapped(environment.output.model_construct(answer=None)) is None
    except Exception:  # it reads other fields
        return False


def _hooks(environment: Environment) -> tuple[str, ...]:
    """Return the names of the methods in `_HOOKS` that the environment overrides."""
    methods = {name: getattr(environment, name) for name in _HOOKS}
    return tuple(name for name, own in methods.items() if getattr(own, "__func__", own) is not vars(Environment)[name])


def read_team_or_workflow(path: Path) -> TeamSpec | Workflow:
    content = read_json(path)
    try:
        if not is_team_file(content):
            return Workflow.model_validate(content)
        team = TeamSpec.model_validate(content)
        _require_schema("output_schema", team.output_schema)
        if team.returns_answer and not isinstance(team.output_schema.get("properties", {}).get("answer"), dict):
            raise ValueError("output_schema lacks the field answer")
        for name, tool in team.tools.items():
            _require_schema(f"tools.{name}.parameters", tool.parameters)
        return team
    except ValueError as error:
        kind = (
            "cannot be read as a team" if is_team_file(content) else "is not a workflow as `export workflow` writes it"
        )
        raise InputError(f"{path} {kind}: {explain(error)}") from None


def read_team(path: Path) -> TeamSpec:
    if not isinstance(team := read_team_or_workflow(path.expanduser()), TeamSpec):
        raise InputError(f"{path} is a workflow and not a team: `optimize` writes team files")
    return team


def _require_schema(field: str, schema: Schema) -> None:
    """Raises ValueError unless it is a JSON schema that an agent can be told of."""
    try:
        jsonschema.Draft202012Validator.check_schema(schema)
        sketch(strict(schema))
    except jsonschema.SchemaError as error:
        raise ValueError(f"{field} is not a JSON schema: {error.message}") from None
    except (AttributeError, KeyError, TypeError, InputError) as error:
        raise ValueError(f"{field} is not a schema as `optimize` writes one") from error


def save_team(team: TeamSpec, path: Path) -> str:
    """Write the file whole or not at all, so that a server never reads half. Returns what to tell the user."""
    try:
        with tempfile.TemporaryDirectory(prefix=".team-", dir=path.parent) as folder:
            (draft := Path(folder, "draft")).write_text(team.model_dump_json(indent=2) + "\n", "utf-8")
            draft.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    use = "so that its classifier can be updated" if team.classifier else "as worked examples"
    holds = f" It holds {len(team.examples):,} of your training rows, with their answers, {use}."
    return f"Wrote {path}.{holds * bool(team.examples)}"


def fit(environment: Environment, task: Task, team: TeamSpec, *, with_output: bool) -> None:
    """Make an environment run a saved team as it was measured. Raises InputError for code that is missing."""
    _require_same_tools(team, environment.tools(task))
    for hook in team.hooks:
        if hook not in _hooks(environment):
            how = "--authenticate, or authenticate= in Python" if hook == "authenticate" else "environment= in Python"
            raise InputError(f"the team was optimised with its own {hook}, which a file cannot hold: give {how}")
    if isinstance(environment, Tasks):
        _fit_own_tasks(environment, team, with_output=with_output)


def _require_same_tools(team: TeamSpec, tools: Sequence[Tool]) -> None:
    """Raises an InputError that names each difference."""
    then, now = team.tools, {tool.name: _signature(tool) for tool in tools}
    differences = [f"{name}{_spelled(then[name])} is missing" for name in then if name not in now]
    differences += [f"{name} is not one of its tools" for name in now if name not in then]
    differences += [
        f"{name} was {_spelled(then[name])} and is now {_spelled(now[name])}"
        for name in then
        if name in now and _spelled(then[name]) != _spelled(now[name])
    ]
    if differences:
        raise InputError(f"the team was optimised with other tools: {'; '.join(differences[:5])}")


def _fit_own_tasks(environment: Tasks, team: TeamSpec, *, with_output: bool) -> None:
    """Give the user's own tasks the team's brief, roles, limits and output, where the user has set none."""
    environment.order_tools(list(team.tools))
    environment.reasoning_field = team.reasoning_field
    environment.citation_field = team.citation_field or environment.citation_field
    if environment.brief == type(environment).brief:
        environment.brief = team.brief
    if list(team.roles) != [role.name for role in environment.roles]:
        environment.roles = [Role(name, description) for name, description in team.roles.items()]
    environment.max_turns, environment.max_tool_calls = team.max_turns, team.max_tool_calls
    if canonical(output_schema(environment.output)) == canonical(team.output_schema):
        return
    if not with_output and (environment.output not in (Answer, CitedAnswer) or labels_of_team(team)):
        return  # a new search adds the labels of its own rows
    if environment.output not in (Answer, CitedAnswer):
        raise InputError(
            f"the team was optimised for the output {sketch(strict(team.output_schema))}, "
            f"not {sketch(strict(output_schema(environment.output)))}"
        )
    environment.set_output(model_of(team.output_schema), is_whole=not team.returns_answer)


def labels_of_team(team: TeamSpec) -> Schema | None:
    """The schema of the team's answer, if that is one of a list of labels."""
    answer: Schema = team.output_schema.get("properties", {}).get("answer", {})
    return answer if team.returns_answer and "enum" in answer else None


def require_what_was_learned(team: TeamSpec, settings: Settings) -> None:
    """Raise InputError unless a team can be run as it is, with no search that could fit it anew."""
    workflow, saved = team.workflow, settings.team.settings.get("embeddings") if settings.team else None
    if not team.examples and any(node.examples for node in workflow.nodes):
        raise InputError("the workflow uses worked examples, which only its team holds: give the team or its file")
    if workflow.has_classifier and not team.classifier:
        raise InputError("the workflow has a classifier, whose weights only its team holds: give the team or its file")
    if (team.classifier or team.examples.have_vectors) and settings.embeddings != saved:
        raise InputError(
            f"the team's vectors are those of {saved}, and only an update can make them anew: "
            f"`inherit-mas optimize tasks --data ROWS --workflow TEAM --replace-model {saved}={settings.embeddings}`"
        )
    if workflow.is_fitted and (settings.candidates > 1 or settings.method != "inherit"):
        raise InputError("a team with a classifier or thresholds is run as it is: give --candidates 1, and no --method")


def model_of(schema: Schema) -> type[BaseModel]:
    """Build a pydantic model from a saved schema. Agents see the same schema, and its fields hold plain JSON."""

    def field(part: Schema) -> Any:
        def valid(value: Any) -> Any:
            if error := jsonschema.exceptions.best_match(validator.iter_errors(value)):
                raise ValueError(error.message)
            return value

        validator = jsonschema.Draft202012Validator(part)
        return Annotated[Any, AfterValidator(valid), WithJsonSchema(part)]

    schema = inlined(schema)
    # By alias, since a field may have any name, such as `json` or `due date`.
    fields: dict[str, Any] = {
        name if _is_free(name) else f"field_{number}": (field(part), Field(alias=name))
        for number, (name, part) in enumerate(schema.get("properties", {}).items())
    }
    return create_model(str(schema.get("title", "Output")), __doc__=schema.get("description"), **fields)


def _is_free(name: str) -> bool:
    return name.isidentifier() and not name.startswith(("_", "model_", "field_")) and not hasattr(BaseModel, name)


def _signature(tool: Tool) -> ToolSignature:
    return ToolSignature(parameters=tool.parameters, writes=tool.writes)


def _spelled(signature: ToolSignature) -> str:
    """Spell a tool's parameter names and types. Descriptions are left out, so that rewording one is no change."""
    fields = strict(signature.parameters).get("properties", {})
    typed = ", ".join(f"{name}: {sketch(field)}" for name, field in fields.items())
    return f"({typed}){', a write' * signature.writes}"
