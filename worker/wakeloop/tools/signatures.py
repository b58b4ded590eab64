"""Reads a function's annotations and docstring into a schema that validates a model's arguments."""

import inspect
import typing
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any

import docstring_parser
from pydantic import ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from wakeloop.errors import ConfigError, describe
from wakeloop.tools.base import ToolContext, ToolError


class _Untitled(GenerateJsonSchema):
    """A title only repeats its property's name, and is paid for in every request."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Signature:
    def __init__(self, function: Callable[..., Any], name: str) -> None:
        docstring = docstring_parser.parse(inspect.getdoc(underlying(function)) or "")
        self.description = (docstring.description or name).strip()
        self.context_parameter: str | None = None
        self._names: list[str] = []
        notes = {parameter.arg_name: parameter.description for parameter in docstring.params}
        try:
            config = ConfigDict(extra="forbid")
            self._model = create_model(name, __config__=config, **self._fields(function, notes))
            self.schema = self._model.model_json_schema(schema_generator=_Untitled)
        except (
            AttributeError,
            NameError,
            SyntaxError,
            TypeError,
            ValueError,
            PydanticUserError,
        ) as error:
            reason = describe(error).splitlines()[0]
            raise ConfigError(f"cannot read the parameters of tool {name!r}. {reason}") from error
        del self.schema["title"]

    def _fields(self, function: Callable[..., Any], notes: dict[str, str | None]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for name, parameter in _open_parameters(function).items():
            kind = _kind_of(parameter, function)
            if parameter.kind is parameter.POSITIONAL_ONLY:
                raise TypeError(f"{name} is positional-only, and a model passes arguments by name")
            if _is_context(kind):
                self.context_parameter = name
                continue
            if note := notes.get(name):
                kind = Annotated[kind, Field(description=note)]
            default = ... if parameter.default is parameter.empty else parameter.default
            # Aliases let a parameter be called `json` or `_id`, which a pydantic field cannot.
            fields[f"field{len(fields)}"] = (Annotated[kind, Field(alias=name)], default)
            self._names.append(name)
        return fields

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            values = vars(self._model.model_validate(arguments)).values()
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise ToolError(f"Invalid arguments. {'; '.join(problems)}") from None
        except Exception as error:  # pydantic lets most errors of a user's validator through.
            raise ToolError(f"Invalid arguments. {describe(error)}") from error
        return dict(zip(self._names, values, strict=True))


def underlying(function: Callable[..., Any]) -> Callable[..., Any]:
    """What a partial calls, or the function itself."""
    return underlying(function.func) if isinstance(function, partial) else function


def _open_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """What a partial has bound, such as a key or an account, the model must not see or change."""
    bound = set()
    layer = function
    while isinstance(layer, partial):
        bound |= set(layer.keywords)
        layer = layer.func
    return {
        name: parameter
        for name, parameter in inspect.signature(function).parameters.items()
        if name not in bound
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }


def _kind_of(parameter: inspect.Parameter, function: Callable[..., Any]) -> Any:
    """One at a time, as other annotations may name what is imported only for type checkers."""
    if parameter.annotation is parameter.empty:
        return Any
    written = inspect.unwrap(underlying(function))
    if not inspect.isroutine(written):
        written = inspect.unwrap(type(written).__call__)
    holder = SimpleNamespace(__annotations__={"kind": parameter.annotation})
    names = getattr(written, "__globals__", {})
    return typing.get_type_hints(holder, names, include_extras=True)["kind"]


def _is_context(annotation: Any) -> bool:
    kinds = (annotation, *typing.get_args(annotation))
    return any(inspect.isclass(kind) and ToolContext in kind.__mro__ for kind in kinds)
