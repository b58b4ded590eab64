"""Turns a model's name into its provider. A vendor's SDK is imported only when it is named."""

from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

from wakeloop.config.models import DEFAULT_MODEL, ModelSettings
from wakeloop.errors import ConfigError, needs_extra, suggest
from wakeloop.models.base import Model


class _Provider(NamedTuple):
    """Its module here and its extra in pyproject.toml are both named after its prefix."""

    class_name: str
    needs: str


_PROVIDERS = {
    "anthropic": _Provider("AnthropicModel", needs="anthropic"),
    "bedrock": _Provider("BedrockModel", needs="boto3"),
    "vertex": _Provider("VertexModel", needs="google.auth"),
    "openai": _Provider("OpenAIModel", needs="openai"),
    "gemini": _Provider("GeminiModel", needs="google.genai"),
}


def create_model(settings: ModelSettings) -> Model:
    """Needs no key and makes no connection, so it also serves to check the settings."""
    prefix, colon, name = (part.strip() for part in settings.name.partition(":"))
    prefix, name = (prefix.lower(), name) if colon else ("anthropic", prefix)
    if prefix not in _PROVIDERS:
        raise ConfigError(
            f"Unknown provider {prefix!r} in model {settings.name!r}, "
            f"which is read as PROVIDER:MODEL. {suggest(prefix, _PROVIDERS)}"
        )
    if not name:
        raise ConfigError(
            f"Model {settings.name!r} names no model. "
            f'Write it like "{DEFAULT_MODEL}" or "openai:gpt-5.5".'
        )
    provider = _PROVIDERS[prefix]
    if not _is_installed(provider.needs):
        raise ConfigError(needs_extra(f"Model {settings.name!r}", prefix))
    module = import_module(f"wakeloop.models.{prefix}")
    model: Model = getattr(module, provider.class_name)(name, settings)
    return model


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # The parent of a dotted name is missing.
        return False
