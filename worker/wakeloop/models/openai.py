"""OpenAI's chat completions, and the many servers that imitate them."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec

from wakeloop.models.base import Capacity, ModelError, Request
from wakeloop.models.connections import open_stream, pool_options, unreachable
from wakeloop.models.faults import refusal
from wakeloop.models.hosted import HostedModel
from wakeloop.models.openai_wire import ChatReader, encode_messages
from wakeloop.models.streams import Json, Reader

if TYPE_CHECKING:
    from openai import AsyncOpenAI, RequestOptions

# As vLLM, OpenRouter, Groq and llama.cpp call it in their lists of models.
_WINDOW_FIELDS = ("max_model_len", "context_length", "context_window", "n_ctx")
_WITH_KEY: "RequestOptions" = {"security": {"bearer_auth": True}}  # Never the admin key.


class OpenAIModel(HostedModel["AsyncOpenAI"]):
    provider = seller = "openai"
    key_variables = ("OPENAI_API_KEY",)
    url_variable = "OPENAI_BASE_URL"
    client_options = ("max_tokens_field",)
    reserved_options = (
        *("model", "messages", "tools", "stream", "n"),
        *("max_tokens", "max_completion_tokens"),
    )
    usual = Capacity(128_000, 16_384)

    @property
    def _dialect(self) -> str:
        """Servers add fields of their own to a reply, which others would refuse."""
        return f"openai:{self.name}"

    @property
    def _max_tokens_field(self) -> str:
        """OpenAI's models refuse the old field, and many other servers ignore the new one."""
        by_openai = not self.base_url or re.match(r"gpt-\d|o\d", self.name)
        usual = "max_completion_tokens" if by_openai else "max_tokens"
        return str(self.placement.get("max_tokens_field", usual))

    def connect(self) -> "AsyncOpenAI":
        from openai import AsyncOpenAI, DefaultAioHttpClient

        if not (self.key or self.base_url):
            raise self.missing_key()
        return AsyncOpenAI(
            api_key=self.key or "none",  # The SDK insists on one; a local server ignores it.
            base_url=self.base_url,
            default_headers=self.headers,
            max_retries=0,
            http_client=DefaultAioHttpClient(**pool_options()),
        )

    async def disconnect(self, client: "AsyncOpenAI") -> None:
        await client.close()

    def reader(self, on_text: Callable[[str], None]) -> Reader:
        return ChatReader(on_text, self._dialect)

    async def stream(self, request: Request, reader: Reader) -> None:
        import httpx2

        body: Json = {
            "model": self.name,
            "stream": True,
            "stream_options": {"include_usage": True},
            self._max_tokens_field: request.max_tokens,
            **self.options,
            "messages": list(encode_messages(request, self._dialect)),
        }
        if self.settings.effort:
            body["reasoning_effort"] = self.settings.effort
        if tools := request.prefix.tools:
            body["tools"] = [{"type": "function", "function": tool} for tool in tools]
        post, content = self.client.post, msgspec.json.encode(body)
        response = await open_stream(
            lambda: post(
                "/chat/completions",
                cast_to=httpx2.Response,
                content=content,
                options=_WITH_KEY,
                stream=True,
            )
        )
        await reader.read(response)

    async def limits(self) -> tuple[int | None, int | None]:
        if not self.base_url:  # OpenAI's own list gives no sizes.
            return None, None
        listing: Any = await self.client.get("/models", cast_to=object, options=_WITH_KEY)
        entry: Json = next((model for model in listing["data"] if model["id"] == self.name), {})
        facts = {**(entry.get("meta") or {}), **entry}
        return next(filter(None, map(facts.get, _WINDOW_FIELDS)), None), None

    def explain(self, error: Exception) -> ModelError | None:
        import httpx2
        import openai

        if isinstance(error, openai.APIStatusError):
            return refusal(error.status_code, error.body, error.response.headers)
        if isinstance(error, openai.APIConnectionError | httpx2.RequestError):
            return unreachable(error)
        return None
