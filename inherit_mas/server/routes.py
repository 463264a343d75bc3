"""The routes of a served team."""

import time
from typing import Any

from fastapi import FastAPI, Request, Response
from pydantic_core import to_json, to_jsonable_python
from starlette.exceptions import HTTPException

from inherit_mas.api.team import Team
from inherit_mas.core.schemas import Schema, inlined
from inherit_mas.core.team import TeamSpec
from inherit_mas.core.text import well_formed
from inherit_mas.data.columns import column_key
from inherit_mas.server.chat import ChatRequest, as_stream, completion
from inherit_mas.server.guard import Guard, failure, json_body
from inherit_mas.server.schemas import error_schema, reply_schema, request_schema


def web_app(team: Team, spec: TeamSpec, name: str, token: str = "") -> FastAPI:
    """An ASGI app that serves a team as the model `name`. Without a token, it answers only to loopback's names."""
    app = FastAPI(title="Inherit-MAS", version="1", redoc_url=None, exception_handlers={HTTPException: failure})
    app.add_middleware(Guard, token=token)
    name, has_task_column = well_formed(name), "task" in map(column_key, spec.input_columns)
    model = {"id": name, "object": "model", "created": int(time.time()), "owned_by": "inherit-mas"}

    async def respond(task: Any) -> Any:
        return to_jsonable_python(await team.respond_async(task), by_alias=True, inf_nan_mode="null")

    # The routes read their own bodies, since a row's columns may have any names, in any letter case.
    @app.post("/run", **_documented(request_schema(spec), reply_schema(spec)))
    async def run(request: Request) -> Response:
        """Run the team on one row, or on a task in words."""
        row = await json_body(request)
        is_text = len(row) == 1 and isinstance(row.get("task"), str) and not has_task_column
        return _json(await respond(row["task"] if is_text else row))

    @app.post("/v1/chat/completions", **_documented(inlined(ChatRequest.model_json_schema()), {"type": "object"}))
    async def chat(request: Request) -> Response:
        """Run the team on a chat, as OpenAI's API would run a model. The field `reply` holds what `/run` gives."""
        asked = ChatRequest.of(await json_body(request))
        whole = completion(await respond(asked.task(spec)), name)
        if asked.stream:
            return Response(as_stream(whole, asked.stream_options), media_type="text/event-stream")
        return _json(whole)

    @app.get("/v1/models")
    async def models() -> Response:
        """List the one model, which is the team."""
        return _json({"object": "list", "data": [model]})

    @app.get("/v1/models/{id}")
    async def one_model(id: str) -> Response:
        """Describe the team as a model."""
        if id != name:
            raise HTTPException(404, f"the only model is {name}")
        return _json(model)

    @app.get("/health")
    async def health() -> Response:
        """Say that the server is up. This calls no model and needs no token."""
        return _json({"status": "ok"})

    return app


def _documented(request: Schema, reply: Schema) -> dict[str, Any]:
    def holding(schema: Schema, description: str) -> dict[str, Any]:
        return {"description": description, "content": {"application/json": {"schema": schema}}}

    responses = {200: holding(reply, "The team's reply."), "default": holding(error_schema(), "What went wrong.")}
    return {"responses": responses, "openapi_extra": {"requestBody": holding(request, "A task.") | {"required": True}}}


def _json(data: Any) -> Response:
    return Response(to_json(data), media_type="application/json")
