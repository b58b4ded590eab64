"""Turns an MCP tool's result into blocks for the model."""

import json
from contextlib import suppress
from typing import Any

from mcp import types

from wakeloop.errors import InvalidInput
from wakeloop.messages import Media, Text, text_of
from wakeloop.text import parse_json
from wakeloop.tools.base import ToolError


def blocks_of(result: types.CallToolResult) -> list[Text | Media]:
    blocks = [_block(content) for content in result.content]
    data = result.structured_content
    if data is not None and not _repeats(text_of(blocks, "\n"), data):
        blocks.append(Text(json.dumps(data, ensure_ascii=False)))
    if result.is_error:
        raise ToolError(text_of(blocks, "\n").strip() or "The tool failed, with no reason.")
    return blocks


def _repeats(text: str, data: Any) -> bool:
    """Most servers send structured content as text too, which need not be paid for twice."""
    is_wrapper = isinstance(data, dict) and len(data) == 1  # SDKs wrap a plain value in an object.
    if text and is_wrapper and ("result" in data or text in data.values()):
        return True
    with suppress(InvalidInput):
        return bool(parse_json(text) == data)
    return False


def _block(content: types.ContentBlock) -> Text | Media:
    if isinstance(content, types.TextContent):
        return Text(content.text)
    if isinstance(content, types.ResourceLink):
        return Text(f"[{content.name}]({content.uri}) {content.description or ''}".strip())
    if not isinstance(content, types.EmbeddedResource):
        return _binary(content.mime_type, content.data, "Content")
    resource = content.resource
    if isinstance(resource, types.TextResourceContents):
        return Text(f"{resource.uri}:\n{resource.text}")
    return _binary(resource.mime_type or "unknown", resource.blob, resource.uri)


def _binary(media_type: str, data: str, label: str) -> Text | Media:
    if media_type.startswith("image/") or media_type == "application/pdf":
        return Media(media_type, data)
    return Text(f"[{label} of type {media_type} cannot be shown.]")
