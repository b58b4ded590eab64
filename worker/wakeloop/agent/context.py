"""Prepares each request so that it fits the model's window."""

import asyncio

from wakeloop import events
from wakeloop.agent import compaction, gate, tokens
from wakeloop.agent.asking import await_first_model, summarise
from wakeloop.agent.outcomes import Stop, failed
from wakeloop.agent.work import Work
from wakeloop.messages import Block, Message
from wakeloop.models.base import Request

# Shares of the room that the prefix and the reply leave. Compaction starts when it is full,
# and frees most of it, because every compaction costs the prompt cache.
_PROMPT, _MEMORY, _RECENT, _SUMMARY, _CLEARED = 0.75, 0.1, 0.2, 0.15, 0.45
_MAX_RECALLED_BYTES = 8000
_MAX_SUMMARY_TOKENS = 4000
_MAX_OVERFLOWS = 4


async def add_prompt(work: Work) -> None:
    content = await gate.prompt_content(work.host.prompt)
    await _recall(work)
    size = int(await _room_for_prompt(work) * _PROMPT) * tokens.BYTES_PER_TOKEN
    # With no tools there is no way to read the rest, and a cut prompt would be answered wrongly.
    pageable = bool(work.toolbox.prefix.tools)
    blocks: list[Block] = [*gate.capped(content, size if pageable else None, work.journal)]
    if tokens.of_messages([Message("user", blocks)]) > 2 * work.capacity.window:
        raise _overflow(work, "The prompt and its attachments do")
    work.record(events.PromptAdded(blocks))


async def prepare(work: Work) -> Request:
    prefix, history = work.toolbox.prefix, work.history
    size = tokens.of_request(prefix, history)
    if size > work.input_limit and await _compact(work, work.room):
        size = tokens.of_request(prefix, history)
    step = work.tally.steps + 1
    work.record(events.ContextPrepared(step, size, work.capacity.window, prefix.fingerprint))
    return Request(prefix, history.messages, work.capacity.max_tokens)


async def recover_from_overflow(work: Work) -> None:
    """The provider counts more than was estimated, so aim below what it refused."""
    room = min(work.room, tokens.of_messages(work.history.messages))
    if work.tally.drops["overflow"] > _MAX_OVERFLOWS or not await _compact(work, room):
        raise _overflow(work, "The prompt, instructions and tools do")


def rewrite(work: Work, method: events.CompactionMethod, messages: list[Message]) -> bool:
    """Replace the conversation. False if that would change nothing."""
    history = work.history
    if messages == history.messages:
        return False
    recalled = 0 if method in ("summarised", "abridged") else history.recalled
    work.record(events.ContextCompacted(method, messages, history.notes, recalled))
    return True


def check_prefix(work: Work) -> None:
    if work.room <= 0:
        raise _overflow(work, "The instructions, files and tools alone do")


async def _room_for_prompt(work: Work) -> int:
    """A cut is for good, so it suits the agent's own model, though the fallback may be in use."""
    if work.model is work.spec.model:
        return work.room
    own = work.room_in(await work.spec.capacity(work.spec.model))
    if own <= 0:  # Only the fallback can answer at all.
        return work.room
    return min(own, work.room) if work.host.local else own  # A local run cannot wait for it.


async def _compact(work: Work, room: int) -> bool:
    history = work.history
    before = tokens.of_messages(history.messages)
    fixed = tokens.of_messages([history.prompt] if history.prompt else [])
    # Where the provider counts more than the estimate, everything must shrink by that much more.
    counted = tokens.of_request(work.toolbox.prefix, history) - tokens.of_prefix(
        work.toolbox.prefix
    )
    free = max(room * before // max(counted, before) - fixed, 0)
    parts = compaction.split(history, max(int(free * _RECENT), 100))
    cleared = parts.cleared()
    nothing_older = all(message == history.prompt for message in parts.older)
    if nothing_older or tokens.of_messages(cleared) - fixed <= free * _CLEARED:
        return rewrite(work, "cleared", cleared)
    length = min(max(int(free * _SUMMARY), 100), _MAX_SUMMARY_TOKENS)
    size = length * tokens.BYTES_PER_TOKEN
    source = int(min(room, work.input_limit) * 0.8) * tokens.BYTES_PER_TOKEN
    text = await asyncio.to_thread(compaction.transcript, parts.older, max(source, size))
    if summary := await summarise(work, text, length):
        rewrite(work, "summarised", parts.summarised(gate.head(summary, 2 * size), history))
    else:
        abridged = compaction.transcript(parts.older, size) or "(nothing)"
        rewrite(work, "abridged", parts.summarised(abridged, history))
    await _recall(work)
    return True


async def _recall(work: Work) -> None:
    """Memory goes into a message, not the prefix, so that a new fact does not void the cache."""
    if not work.spec.remembers:
        return
    facts = await work.host.memory.facts(after=work.history.recalled, most=100)
    if facts:
        size = min(int(work.room * _MEMORY) * tokens.BYTES_PER_TOKEN, _MAX_RECALLED_BYTES)
        listed = gate.head("\n".join(f"- {fact.name}: {fact.text}" for fact in facts), size)
        text = f"From your memory, newest first. search_memory finds more.\n{listed}"
        work.record(events.MemoryRecalled(text, facts[0].version))


def _overflow(work: Work, subject: str) -> Stop:
    window = f"{work.model.name}'s window of {work.capacity.window:,} tokens"
    if work.model is not work.spec.model and not work.host.local:
        return await_first_model(work, f"{subject} not fit {window}.")
    fix = "Shorten them, or choose a model with a larger window."
    return Stop(failed("context_overflow", f"{subject} not fit {window}. {fix}"))
