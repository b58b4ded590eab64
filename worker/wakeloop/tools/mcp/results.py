"""Turns an MCP tool's result into blocks for the model."""

import json

from mcp import types

from wakeloop.messages import Media, Text, text_of
from wakeloop.redaction import redact
from wakeloop.tools.base import ToolError


def blocks_of(result: types.CallToolResult) -> list[Text | Media]:
    blocks = [_block(content) for content in result.content]
    # Servers are meant to repeat structured content as text, and then it is not paid for twice.
    has_text = any(isinstance(c, types.TextContent) and c.text.strip() for c in result.content)
    if result.structured_content is not None and not has_text:
        blocks.append(Text(json.dumps(result.structured_content, ensure_ascii=False)))
    if result.is_error:
        raise ToolError(redact(text_of(blocks, "\n")).strip() or "The tool failed, with no reason.")
    return blocks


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
