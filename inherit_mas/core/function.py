"""Plain typed functions as tools."""

import functools
import inspect
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any, TypeVar, get_type_hints, overload

from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic_core import to_json

from inherit_mas.core.errors import InputError, Refusal, explain
from inherit_mas.core.hashing import digest
from inherit_mas.core.schemas import inlined

Function = Callable[..., Any]
Fingerprint = str | Path | Callable[[], object] | None
F = TypeVar("F", bound=Function)

_DECLARED = "__inherit_mas_tool__"
_WRITING_NAME = re.compile(
    r"_*(?i:add|append|approve|assign|book|buy|cancel|charge|clear|close|commit|create|delete|deploy|drop|edit|"
    r"exec|execute|insert|issue|kill|mark|modify|move|notify|patch|pay|post|publish|push|put|refund|remove|"
    r"rename|reply|reset|run|save|send|set|submit|transfer|update|upload|upsert|write)(?![a-z])"
)


@overload
def tool(
    function: F,
    /,
    *,
    writes: bool | None = ...,
    fingerprint: Fingerprint = ...,
    version: str = ...,
    timeout: float = ...,
    max_chars: int = ...,
) -> F: ...
@overload
def tool(
    *,
    writes: bool | None = ...,
    fingerprint: Fingerprint = ...,
    version: str = ...,
    timeout: float = ...,
    max_chars: int = ...,
) -> Callable[[F], F]: ...
def tool(function: Function | None = None, /, **declared: Any) -> Any:
    """Declare more about a tool than its function's signature says. Use it as a decorator, or call it.

    Args:
        function: A typed function, method or `functools.partial`.
        **declared: Any of these.
            `writes`: if true, agents can only plan it, and it runs on `apply`.
            `fingerprint`: text, a `Path` or a function, whose value changes whenever the data behind the tool does.
            Without one, no result is reused.
            `version`: change it to discard the stored results.
            `timeout`: in seconds, 60 by default.
            `max_chars`: a longer result is cut, at 20,000 by default.

    Returns:
        A function that is called as before or, without `function`, a decorator.

    Raises:
        InputError: A keyword is unknown, or `function` cannot be called.

    Example:
        >>> @tool(writes=True)
        ... def refund(order: int) -> str:
        ...     return f"refunded order {order}"
        >>> refund(7)
        'refunded order 7'
    """
    if unknown := sorted(declared.keys() - {"writes", "fingerprint", "version", "timeout", "max_chars"}):
        raise InputError(f"@tool has no {unknown[0]}; it takes writes, fingerprint, version, timeout, max_chars")
    if function is None:
        return functools.partial(tool, **declared)
    if not callable(function):
        raise InputError(f"@tool takes a function and keywords, as in @tool(writes=True), not {function!r}")

    def sync(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        return await function(*args, **kwargs)

    wrapper = functools.wraps(function)(awaited if inspect.iscoroutinefunction(function) else sync)
    setattr(wrapper, _DECLARED, _declared(function) | declared)
    return wrapper


def tool_fields(function: Function, **overrides: Any) -> dict[str, Any]:
    """The fields of the `Tool` that a function stands for."""
    if not callable(function):
        raise InputError(f"a tool is a function or a Tool, not {type(function).__name__}")
    inner = list(_layers(function))[-1]
    name = getattr(inner, "__name__", type(inner).__name__)
    if not name.isidentifier():
        raise InputError("a lambda cannot be a tool: a model needs a name and types, so use def")
    fields = _declared(function) | overrides
    typed = TypedFunction(function, name)
    if fields.get("writes") is None and (typed.returns_nothing or _WRITING_NAME.match(name)):
        raise InputError(
            f"{name} looks as if it writes, and agents call a read tool freely: "
            "declare it with @tool(writes=True), or @tool(writes=False) if it only reads"
        )
    fields["writes"] = bool(fields.get("writes"))
    if isinstance(file := fields.get("fingerprint"), Path):
        if not (file := file.expanduser().resolve()).is_file():
            raise InputError(f"the fingerprint of {name} is {file}, which is not a file")
        fields["fingerprint"] = file
    if fields.get("fingerprint") is not None:  # no other tool's results are reused
        fields["version"] = digest([str(fields.get("version", "")), typed.schema])
    if fields["writes"]:
        fields["returns"] = typed.returns()
    description = inspect.getdoc(inner) or name.replace("_", " ")
    return {"name": name, "description": description, "parameters": typed.schema, "function": typed, **fields}


class TypedFunction:
    """A function behind a pydantic check of its arguments. Those that a partial fixes are not offered."""

    def __init__(self, function: Function, name: str) -> None:
        self.function = function
        layers = list(_layers(function))
        fixed = {key for layer in layers if isinstance(layer, functools.partial) for key in layer.keywords}
        self._scope = getattr(layers[-1], "__globals__", None) or getattr(layers[-1].__call__, "__globals__", {})
        self.package = (getattr(layers[-1], "__module__", None) or "").partition(".")[0]
        try:
            self._signature = inspect.signature(function)
            self._parameters = _offered(self._signature, fixed)
            self.types = [_type(parameter, self._scope) for parameter in self._parameters]
            # Fields are numbered, because a parameter may be named like a member of BaseModel.
            fields: dict[str, Any] = {f"p{n}": _field(p, self.types[n]) for n, p in enumerate(self._parameters)}
            config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)
            self._model = create_model(name, __config__=config, **fields)
            self.schema = inlined(self._model.model_json_schema())
        except PydanticUserError as error:
            if error.code == "typed-dict-version":
                raise InputError(
                    f"the tool {name} takes a typing.TypedDict, which pydantic cannot read before Python 3.12: "
                    "import TypedDict from typing_extensions"
                ) from None
            raise InputError(
                f"the tool {name} has a parameter that JSON cannot fill: fix it with functools.partial"
            ) from None
        except (NameError, ValueError, InputError) as error:
            raise InputError(f"the tool {name} cannot be described to a model: {error}") from None
        self.returns_nothing = self._signature.return_annotation in (None, "None")

    def returns(self) -> dict[str, Any] | None:
        """The schema of the result, if the annotation tells it."""
        annotation = self._signature.return_annotation
        if self.returns_nothing or annotation is self._signature.empty:
            return None
        try:
            return inlined(TypeAdapter(_hint(annotation, self._scope)).json_schema(mode="serialization"))
        except (PydanticUserError, NameError, InputError):
            return None

    def bind(self, arguments: dict[str, Any]) -> inspect.BoundArguments:
        try:
            parsed = self._model.model_validate_json(to_json(arguments))
        except ValidationError as error:
            raise Refusal(explain(error)) from None
        bound = self._signature.bind_partial()
        for parameter, (_, value) in zip(self._parameters, parsed, strict=True):
            if parameter.name in arguments or isinstance(parameter.default, FieldInfo):
                bound.arguments[parameter.name] = value
        bound.apply_defaults()
        return bound

    def vet(self, /, **arguments: Any) -> str:
        """Check the arguments without calling the function, for a dry run that has no sandbox."""
        self.bind(arguments)
        return ""

    def __call__(self, /, **arguments: Any) -> Any:
        bound = self.bind(arguments)
        return self.function(*bound.args, **bound.kwargs)


def _offered(signature: inspect.Signature, fixed: set[str]) -> list[inspect.Parameter]:
    """Return the parameters that a model can fill. It gives arguments by name, so not `*args` or `**kwargs`."""
    free = [p for p in signature.parameters.values() if p.name not in fixed]
    named = [p for p in free if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    if free and not named:
        name = free[0].name
        if free[0].kind is free[0].VAR_POSITIONAL:
            raise ValueError(f"it takes only *{name}; take a list, as in `{name}: list[float]`")
        if not fixed:
            raise ValueError(f"it takes only **{name}; name its parameters, or take `{name}: dict[str, str]`")
    return named


def _type(parameter: inspect.Parameter, scope: dict[str, Any]) -> Any:
    if parameter.annotation is parameter.empty:
        raise ValueError(f"give its parameter {parameter.name} a type")
    return _hint(parameter.annotation, scope)


def _field(parameter: inspect.Parameter, kind: Any) -> tuple[Any, Any]:
    default = parameter.default
    if default is parameter.empty:
        default = ...
    elif default is not None and not isinstance(default, FieldInfo):
        default = Field(default_factory=lambda: None)  # the real one stays out of the schema: it may be a secret
    return Annotated[kind, Field(alias=parameter.name)], default


def _hint(annotation: Any, scope: dict[str, Any]) -> Any:
    """Resolve one annotation. The function's others may name what only a type checker imports."""
    return get_type_hints(SimpleNamespace(__annotations__={"hint": annotation}), scope, include_extras=True)["hint"]


def _layers(function: Any) -> Iterator[Any]:
    """The function, then whatever each partial or decorator wraps."""
    while function is not None:
        yield function
        is_partial = isinstance(function, functools.partial)
        function = function.func if is_partial else getattr(function, "__wrapped__", None)


def _declared(function: Function) -> dict[str, Any]:
    return next((getattr(layer, _DECLARED) for layer in _layers(function) if hasattr(layer, _DECLARED)), {})
