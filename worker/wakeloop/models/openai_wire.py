"""The dialect of chat completions, both ways, with the liberties that other servers take."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import msgspec

from wakeloop.messages import Block, Media, Opaque, Text, ToolCall, Usage
from wakeloop.models.base import Reply, Request
from wakeloop.models.calls import acceptable, is_cut, new_id, parse_call
from wakeloop.models.faults import refusal
from wakeloop.models.streams import Json, Reader, join
from wakeloop.models.turns import result_text, turns

_LONGEST_ID, _LONGEST_NAME = 40, 64
_SHORTEST_UNIQUE_ID = 16  # Shorter ones, such as "call_0", come again in the next reply.
_STOPS = {
    "stop": "end_turn",
    "length": "max_tokens",
    "tool_calls": "end_turn",  # Calls are told by their presence: servers mislabel both ways.
    "content_filter": "refusal",
}


def encode_messages(request: Request, dialect: str) -> Iterator[Json]:
    if request.prefix.system.strip():
        yield {"role": "system", "content": request.prefix.system}
    for turn in turns(request.messages, dialect):
        for result in turn.results:
            yield {
                "role": "tool",
                "tool_call_id": acceptable(result.call_id, _LONGEST_ID),
                "content": ("Error: " if result.is_error else "") + result_text(result),
            }
        if turn.role == "assistant":
            yield _assistant(turn.blocks)
        elif any(isinstance(block, Media) for block in turn.blocks):
            parts = [_part(block) for block in turn.blocks if isinstance(block, Text | Media)]
            yield {"role": "user", "content": parts}
        elif turn.blocks:
            yield {"role": "user", "content": _text(turn.blocks)}


def _text(blocks: list[Block]) -> str:
    return "\n\n".join(block.text for block in blocks if isinstance(block, Text))


def _part(block: Text | Media) -> Json:
    if isinstance(block, Text):
        return {"type": "text", "text": block.text}
    url = f"data:{block.media_type};base64,{block.data}"
    if block.media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"filename": "document.pdf", "file_data": url}}


def _assistant(blocks: list[Block]) -> Json:
    """An opaque block holds extra fields of the message, or of the call that follows it."""
    message: Json = {"role": "assistant", "content": _text(blocks) or None}
    extras: Json = {}
    for block in blocks:
        if isinstance(block, Opaque):
            message |= block.data.get("message", {})
            extras = block.data.get("call", {})
        elif isinstance(block, ToolCall):
            function = {
                "name": acceptable(block.name, _LONGEST_NAME),
                "arguments": msgspec.json.encode(block.arguments).decode(),
            }
            call_id = acceptable(block.id, _LONGEST_ID)
            call = {"id": call_id, "type": "function", "function": function, **extras}
            message.setdefault("tool_calls", []).append(call)
            extras = {}
    return message


@dataclass
class _Call:
    id: str
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra_content: Json | None = None

    def is_whole(self) -> bool:
        return bool(self.pieces) and not parse_call("", "", join(self.pieces), cut=False).problem


class ChatReader(Reader):
    def __init__(self, on_text: Callable[[str], None], dialect: str) -> None:
        super().__init__(on_text)
        self._dialect = dialect
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._calls: list[_Call] = []
        self._open_calls: dict[int | None, _Call] = {}
        self._finish = ""
        self._refused = False

    def take(self, event: Json) -> str | None:
        if event.get("error"):
            raise refusal(None, event)
        if usage := event.get("usage"):
            details = usage.get("prompt_tokens_details") or {}
            prompt, total = usage.get("prompt_tokens") or 0, usage.get("total_tokens") or 0
            self.usage = Usage(
                prompt,
                # xAI bills reasoning as output, yet counts it only in the total.
                max(usage.get("completion_tokens") or 0, total - prompt),
                details.get("cached_tokens") or 0,
                details.get("cache_write_tokens") or 0,
            )
        if not event.get("choices"):
            return "" if usage else None
        choice = event["choices"][0]
        if choice.get("finish_reason"):
            self._finish, self.complete = choice["finish_reason"], True
        delta = choice.get("delta") or {}
        for fragment in delta.get("tool_calls") or ():
            self._extend_call(fragment)
        if reasoning := delta.get("reasoning_content"):
            self._reasoning.append(reasoning)
        self._refused |= bool(delta.get("refusal"))
        text: str = delta.get("content") or delta.get("refusal") or ""
        self._text.append(text)
        return text if self.complete or any(delta.values()) else None

    def _extend_call(self, fragment: Json) -> None:
        """Ids and indexes may be missing, repeated or changing, but a new call brings a name."""
        function = fragment.get("function") or {}
        name, arguments = function.get("name") or "", function.get("arguments") or ""
        call_id = fragment.get("id") or ""
        call = self._open_calls.get(fragment.get("index"))
        if call is None or (name and _starts_anew(call, call_id, name, bool(arguments))):
            call = self._open_calls[fragment.get("index")] = _Call(call_id)
            self._calls.append(call)
        call.name = call.name or name
        call.extra_content = fragment.get("extra_content") or call.extra_content
        if arguments:
            call.pieces.append(arguments if isinstance(arguments, str) else json.dumps(arguments))

    def reply(self) -> Reply:
        stop = "refusal" if self._refused else _STOPS.get(self._finish, self._finish)
        blocks: list[Block] = []
        if self._reasoning:
            reasoning = {"reasoning_content": join(self._reasoning)}
            blocks.append(Opaque(self._dialect, {"message": reasoning}))
        if text := join(self._text):
            blocks.append(Text(text))
        for call in self._calls:
            if call.extra_content:
                blocks.append(
                    Opaque(self._dialect, {"call": {"extra_content": call.extra_content}})
                )
            call_id = call.id if len(call.id) >= _SHORTEST_UNIQUE_ID else new_id()
            cut = is_cut(stop) and call is self._calls[-1]
            blocks.append(parse_call(call_id, call.name, join(call.pieces), cut=cut))
        if stop == "end_turn" and self._calls:
            stop = "tool_use"
        elif self._finish == "tool_calls" and stop == "end_turn":
            stop = "schema_enforcement_failed"  # The server could not parse the model's call.
        return Reply(blocks, stop, self.usage)


def _starts_anew(call: _Call, call_id: str, name: str, has_arguments: bool) -> bool:
    """Some servers repeat the name in every fragment of one call, or once more at its end."""
    if call.name and name != call.name:
        return True
    return call.is_whole() and (has_arguments or call_id not in ("", call.id))
