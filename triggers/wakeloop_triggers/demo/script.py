"""What the demo's model says when there is no key. It answers only from its conversation."""

import json
import re

from wakeloop.messages import ToolResult
from wakeloop.models.base import Request
from wakeloop.models.scripted import Line, ScriptedModel, call


def _answer(request: Request) -> Line:
    last = request.messages[-1]
    if isinstance(result := last.blocks[0], ToolResult):
        if result.name == "open_issues":
            return f"{len(json.loads(result.text))} issues are open."
        return result.text
    if issue := re.match(r"Label issue (\d+)", last.text):
        return call("label_issue", number=int(issue[1]), label="bug")
    if "digest" in last.text:
        return call("open_issues")
    labels = [made.arguments["label"] for message in request.messages for made in message.calls]
    return f"Earlier in this session I chose: {', '.join(labels) or 'nothing'}."


model = ScriptedModel(_answer)
