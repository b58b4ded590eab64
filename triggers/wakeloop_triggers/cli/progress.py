"""Shows a run's events as lines on standard error."""

import sys

from wakeloop import events
from wakeloop.text import clip
from wakeloop_triggers.cli.common import note, to_json

_WIDTH = 160


def describe(event: events.Event) -> str | None:
    """A line for an event that a person would want to see."""
    match event:
        case events.ToolStarted():
            return f"→ {event.tool} {clip(to_json(event.arguments), _WIDTH)}"
        case events.ToolFinished():
            mark = "✗" if event.is_error else "←"
            return f"{mark} {event.tool}: {clip(' '.join(event.text[:1000].split()), _WIDTH)}"
        case events.ToolEvent(kind="Markdown", data={"text": str(text)}):
            return text
        case events.ToolEvent():
            return f"· {event.tool}: {clip(to_json(event.data), _WIDTH)}"
        case events.PlanUpdated():
            return event.plan
        case events.ReplyDropped():
            return f"! {event.model}: {event.message}"
        case events.ContextCompacted():
            return f"· history {event.method}"
        case events.Evaluated(feedback=str(feedback)):
            return f"↺ {clip(feedback, _WIDTH)}"
        case events.RunWaiting():
            return f"… waiting for {event.reason}"
    return None


class Progress:
    """On a terminal, the model's text is shown as it arrives."""

    def __init__(self) -> None:
        self._live = sys.stderr.isatty()
        self._open_line = ""
        self.last_streamed = ""

    def show(self, event: events.Event) -> None:
        if isinstance(event, events.TextDelta):
            if self._live:
                self._open_line += event.text
                note(event.text, end="")
            return
        if self._open_line:
            self.last_streamed, self._open_line = self._open_line, ""
            note("")
        if line := describe(event):
            note(line)
