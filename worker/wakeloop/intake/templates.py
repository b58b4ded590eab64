"""Templates and conditions, in Jinja's sandbox. A payload is data, and is never rendered again."""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any, NoReturn

import jinja2
from jinja2 import meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from wakeloop.errors import ConfigError, InvalidInput, describe, suggest
from wakeloop.text import clean


class _Missing(jinja2.ChainableUndefined):
    """A field that is not there: false in any test, and an error to print."""

    __slots__ = ()

    def __str__(self) -> NoReturn:
        self._fail_with_undefined_error()

    __repr__ = __str__

    def _false(self, other: Any) -> bool:
        return False

    __lt__ = __le__ = __gt__ = __ge__ = _false  # type: ignore[assignment]

    def __call__(self, *arguments: Any, **named: Any) -> "_Missing":  # type: ignore[override]
        return self


class _Sandbox(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """`payload.items` is the payload's key, and a dict's method only where it is called."""
        if isinstance(obj, Mapping):
            return self.getitem(obj, attribute)
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if not isinstance(obj, Mapping):
            return super().getitem(obj, argument)
        return obj[argument] if argument in obj else self.undefined(obj=obj, name=argument)

    def call(self, context: Any, obj: Any, /, *arguments: Any, **named: Any) -> Any:
        if isinstance(obj, _Missing) and isinstance(obj._undefined_obj, Mapping):
            obj = super().getattr(obj._undefined_obj, str(obj._undefined_name))
        return super().call(context, obj, *arguments, **named)


def _printed(value: Any) -> Any:
    if value is None:
        return ""
    if isinstance(value, dict | list | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    return value


_SANDBOX = _Sandbox(undefined=_Missing, finalize=_printed)
_SANDBOX.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "default": str}


class TemplateError(InvalidInput):
    """A template or condition does not work on these values."""


class Template:
    def __init__(self, source: str, names: Collection[str]) -> None:
        """Raises `ConfigError` for bad syntax, or a variable that is not among `names`."""
        _check(source, names)
        self._source, self._template = source, _SANDBOX.from_string(source)

    def render(self, values: Mapping[str, Any]) -> str:
        try:
            return clean(self._template.render(values))
        except Exception as error:
            raise _explained(error, self._source) from None


class Expression:
    def __init__(self, source: str, names: Collection[str]) -> None:
        _check(f"{{{{ {source} }}}}", names)
        try:
            self._source, self._evaluate = source, _SANDBOX.compile_expression(source, False)
        except jinja2.TemplateSyntaxError as error:
            raise ConfigError(f"{error.message}. Write one expression.") from None

    def value(self, values: Mapping[str, Any]) -> Any:
        """None for a missing field."""
        try:
            value = self._evaluate(values)
        except Exception as error:
            raise _explained(error, self._source) from None
        return None if isinstance(value, _Missing) else value


class Condition(Expression):
    def holds(self, values: Mapping[str, Any]) -> bool:
        return bool(self.value(values))


def _check(source: str, names: Collection[str]) -> None:
    try:
        used = meta.find_undeclared_variables(_SANDBOX.parse(source))
    except jinja2.TemplateSyntaxError as error:
        raise ConfigError(f"line {error.lineno}: {error.message}") from None
    if unknown := used - set(names):
        raise ConfigError(f"unknown variable {min(unknown)!r}. {suggest(min(unknown), names)}")


def _explained(error: Exception, source: str) -> TemplateError:
    """Jinja names only the last part of a missing field, so look the whole path up."""
    if isinstance(error, jinja2.UndefinedError) and (names := re.findall("'([^']*)'", str(error))):
        path = re.search(rf"[\w.]+\.{re.escape(names[-1])}\b[\w.]*", source)
        return TemplateError(f"The field {path[0] if path else names[-1]} is missing.")
    return TemplateError(describe(error))
