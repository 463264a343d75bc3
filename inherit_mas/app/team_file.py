"""Between a team file and an environment: writing the one from the other, and reading it back."""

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
from inherit_mas.core.task import Task
from inherit_mas.core.team_file import FORMAT, TeamFile, ToolSignature, is_team_file
from inherit_mas.core.tool import Tool
from inherit_mas.core.workflow.graph import Workflow
from inherit_mas.core.workflow.roles import Role
from inherit_mas.data import read_json
from inherit_mas.runtime.spec import output_schema
from inherit_mas.runtime.worked_examples import WorkedExamples


def team_file(
    workflow: Workflow, settings: Settings, environment: Environment, task: Task, examples: WorkedExamples
) -> TeamFile:
    """`task` is any one of the environment's, for its tools."""
    blank = environment.output.model_construct(answer=None)
    return TeamFile(
        format=FORMAT,
        workflow=workflow,
        models=tuple(dict.fromkeys([settings.model, *(node.model for node in workflow.nodes if node.model)])),
        brief=environment.brief,
        roles={role.name: role.description for role in environment.roles},
        input_columns=environment.input_columns if isinstance(environment, Tasks) else (),
        output_schema=output_schema(environment.output),
        returns_answer=environment.unwrapped(blank) is None,
        max_turns=environment.max_turns,
        max_tool_calls=environment.max_tool_calls,
        tools={tool.name: _signature(tool) for tool in environment.tools(task)},
        prompts=settings.prompts if isinstance(settings.prompts, dict) else {},
        examples=tuple(examples.needed_by(workflow)),
    )


def read_team_or_workflow(path: Path) -> TeamFile | Workflow:
    content = read_json(path)
    try:
        return (TeamFile if is_team_file(content) else Workflow).model_validate(content)
    except ValueError as error:
        kind = (
            "cannot be read as a team" if is_team_file(content) else "is not a workflow as `export workflow` writes it"
        )
        raise InputError(f"{path} {kind}: {explain(error)}") from None


def save_team(team: TeamFile, path: Path) -> str:
    """Write the file whole or not at all, so that a server never reads half. Returns what to tell the user."""
    try:
        with tempfile.TemporaryDirectory(prefix=".team-", dir=path.parent) as folder:
            (draft := Path(folder, "draft")).write_text(team.model_dump_json(indent=2) + "\n", "utf-8")
            draft.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    holds = f" It holds {len(team.examples):,} of your training rows, with their answers, as worked examples."
    return f"Wrote {path}.{holds * bool(team.examples)}"


def require_same_tools(team: TeamFile, tools: Sequence[Tool]) -> None:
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


def adopt(team: TeamFile, environment: Environment, *, with_output: bool) -> None:
    """Give the user's own tasks the team's brief, roles, limits and output, where the user has set none."""
    if not isinstance(environment, Tasks):
        return
    if environment.brief == type(environment).brief:
        environment.brief = team.brief
    if list(team.roles) != [role.name for role in environment.roles]:
        environment.roles = [Role(name, description) for name, description in team.roles.items()]
    environment.max_turns, environment.max_tool_calls = team.max_turns, team.max_tool_calls
    if canonical(output_schema(environment.output)) == canonical(team.output_schema):
        return
    if not with_output and (environment.output not in (Answer, CitedAnswer) or _is_labels(team)):
        return  # a new search has the labels of its own rows
    if environment.output not in (Answer, CitedAnswer):
        raise InputError(
            f"the team was optimised for the output {sketch(strict(team.output_schema))}, "
            f"not {sketch(strict(output_schema(environment.output)))}"
        )
    environment.set_output(model_of(team.output_schema), is_whole=not team.returns_answer)


def _is_labels(team: TeamFile) -> bool:
    return team.returns_answer and "enum" in team.output_schema.get("properties", {}).get("answer", {})


def model_of(schema: Schema) -> type[BaseModel]:
    """A model that is described to an agent as the original was, and holds plain JSON data."""

    def field(part: Schema) -> Any:
        def valid(value: Any) -> Any:
            if error := jsonschema.exceptions.best_match(validator.iter_errors(value)):
                raise ValueError(error.message)
            return value

        validator = jsonschema.Draft202012Validator(part)
        return Annotated[Any, AfterValidator(valid), WithJsonSchema(part)]

    try:
        jsonschema.Draft202012Validator.check_schema(schema := inlined(schema))
    except jsonschema.SchemaError as error:
        raise InputError(f"the team's output_schema is not a JSON schema: {error.message}") from None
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
    """Names and types. A reworded description makes no other tool."""
    fields = strict(signature.parameters).get("properties", {})
    typed = ", ".join(f"{name}: {sketch(field)}" for name, field in fields.items())
    return f"({typed}){', a write' * signature.writes}"
