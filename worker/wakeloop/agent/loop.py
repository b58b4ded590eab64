"""The agent loop. Its next move follows from the journal alone, so any worker can go on."""

from wakeloop import events
from wakeloop.agent import batching, compaction, context, gate, stops
from wakeloop.agent.asking import ask, drop
from wakeloop.agent.budgets import check_budgets
from wakeloop.agent.calls import run_calls
from wakeloop.agent.evaluation import evaluate
from wakeloop.agent.limits import check_limits
from wakeloop.agent.outcomes import Finished, HandedBack, Outcome, Stop, failed
from wakeloop.agent.pacing import respect_hold
from wakeloop.agent.work import Work
from wakeloop.errors import ConfigError
from wakeloop.models.base import ModelError, Reply
from wakeloop.runs import NOTHING_TO_REPORT
from wakeloop.text import clean
from wakeloop.tools.base import ToolError


async def carry_on(work: Work) -> Outcome:
    history = work.history
    try:
        await _equip(work)
        if history.prompt is None:
            await context.add_prompt(work)
        while True:
            if history.open_calls:
                await run_calls(work)
            elif work.tally.verdicts[NOTHING_TO_REPORT]:
                return Finished("succeeded", None, NOTHING_TO_REPORT)
            elif history.reply is not None:
                if finished := await evaluate(work, history.reply):
                    return finished
            elif work.host.leaving:
                return HandedBack()
            else:
                await _take_step(work)
    except Stop as stop:
        return stop.outcome


async def _equip(work: Work) -> None:
    try:
        work.toolbox = await work.spec.outfitter.toolbox()
    except ToolError as error:
        raise Stop(failed("tools_unavailable", str(error))) from None
    except (ConfigError, OSError) as error:
        raise Stop(failed("configuration", f"agents.{work.spec.name}: {error}")) from None
    await _choose_model(work)


async def _choose_model(work: Work) -> None:
    spec = work.spec
    work.model = spec.model if work.batched else spec.current_model(work.journal.holds)
    work.capacity = await spec.capacity(work.model)
    context.check_prefix(work)


async def _take_step(work: Work) -> None:
    try:
        answer = await _get_reply(work)
    except ModelError as error:
        await _mend_request(work, error)
        return
    if answer is None:
        return
    reply, cost = answer
    if stops.after(reply.stop) is stops.Next.COMPACT:
        overflow = ModelError("overflow", "The reply ran into the window.", usage=reply.usage)
        drop(work, overflow, cost=cost)
        await _mend_request(work, overflow)
        return
    stop = clean(reply.stop)
    blocks = stops.kept(stop, gate.reply_blocks(reply.blocks, work.history.call_ids))
    work.record(events.ModelReplied(work.model.name, blocks, stop, reply.usage, cost))


async def _get_reply(work: Work) -> tuple[Reply, float | None] | None:
    """A reply and its cost, or None if the step is to be taken again."""
    if work.tally.batched:  # It is paid for, so no limit keeps it out.
        return await batching.collect(work, work.tally.batched)
    check_limits(work)
    await _choose_model(work)
    check_budgets(work)
    respect_hold(work)
    request = await context.prepare(work)
    if work.batched:
        await batching.post(work, request)
    reply = await ask(work, request)
    return (reply, work.model.cost(reply.usage)) if reply else None


async def _mend_request(work: Work, error: ModelError) -> None:
    """The provider refused the request. Change history so that it will not refuse the next."""
    if error.fault == "overflow":
        if error.window:
            work.spec.learn_window(work.model, error.window)
            await _choose_model(work)
        await context.recover_from_overflow(work)
    elif not context.rewrite(work, "stripped", compaction.stripped(work.history)):
        context.rewrite(work, "withdrawn", compaction.withdrawn(work.history))
        raise Stop(failed("invalid_request", str(error)))
