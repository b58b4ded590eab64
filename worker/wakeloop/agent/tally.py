"""What the open run has used so far. It is read from the journal, so a crash resets nothing."""

from collections import Counter

import msgspec

from wakeloop import events
from wakeloop.agent.gate import CUT_MARK
from wakeloop.messages import Text, ToolCall, Usage

ATTEMPTS = 4
"""Tries at one model before the loop turns to its fallback, or waits."""


class Tally:
    def __init__(self) -> None:
        self.steps = 0
        self.usage = Usage()
        self.cost: float | None = None
        self.unpriced_tokens = 0
        self.children: dict[str, float] = {}
        self.verdicts: Counter[str] = Counter()
        self.stale_steps = 0
        """Steps in a row that brought no call and result that had not been seen before."""
        self.repeated = ""
        self.drops: Counter[str] = Counter()
        """Failed attempts at the current step, by fault."""
        self.failing_since: float | None = None
        self.spent_rounds = 0
        self._calls: dict[str, ToolCall] = {}
        self._seen: set[int] = set()

    @property
    def cost_with_children(self) -> float:
        return (self.cost or 0) + sum(self.children.values())

    def apply(self, event: events.Event) -> None:
        match event:
            case events.ToolFinished():
                self._note_result(event)
            case events.ModelReplied():
                self._pay(event.usage, event.cost)
                self.steps += 1
                self._calls = {b.id: b for b in event.blocks if isinstance(b, ToolCall)}
                self.stale_steps += bool(self._calls)
                self.drops.clear()
                self.failing_since, self.spent_rounds = None, 0
            case events.ReplyDropped():
                self._pay(event.usage, event.cost)
                self.drops[event.fault] += 1
                self.failing_since = self.failing_since or event.at
                self.spent_rounds += event.attempt == ATTEMPTS
            case events.SummaryWritten():
                self._pay(event.usage, event.cost)
            case events.ChildFinished():
                self.children[event.run] = event.cost or 0
            case events.Evaluated():
                self.verdicts[event.verdict] += 1
                if event.verdict == "unfinished":
                    self.stale_steps += 1
                    self.repeated = "an unfinished reply"

    def _pay(self, usage: Usage, cost: float | None) -> None:
        self.usage += usage
        if cost is None:
            self.unpriced_tokens += usage.input_tokens + usage.output_tokens
        else:
            self.cost = (self.cost or 0) + cost

    def _note_result(self, result: events.ToolFinished) -> None:
        call = self._calls[result.call]
        arguments = msgspec.json.encode(call.arguments, order="sorted")
        media = [block.data for block in result.content if not isinstance(block, Text)]
        pair = hash((call.name, arguments, result.text.partition(CUT_MARK)[0], *media))
        self.repeated = f"{result.tool} with the same result"
        if pair not in self._seen:
            self._seen.add(pair)
            self.stale_steps = 0
