"""Ends or parks a run that has used up what it was given."""

import time

from wakeloop.agent.outcomes import Finished, Parked, Stop, failed
from wakeloop.agent.work import Work

_DAY = 86400
_BUDGET_PROBE_SECONDS = 60


def check_limits(work: Work) -> None:
    """Called before each model call, so a limit is overshot by at most one call a run."""
    tally, limits = work.tally, work.limits
    if tally.steps >= limits.steps:
        raise Stop(exceeded("steps", f"took {tally.steps} steps without finishing"))
    if tally.stale_steps >= limits.repeats:
        raise Stop(exceeded("repeats", f"repeated {tally.repeated} {tally.stale_steps} times"))
    if tally.cost_with_children >= limits.cost:
        raise Stop(exceeded("cost", f"has cost ${tally.cost_with_children:.4f}"))
    if tally.unpriced_tokens >= limits.tokens:
        what = f"used {tally.unpriced_tokens:,} tokens of a model with no known price"
        raise Stop(exceeded("tokens", what))
    _check_budget(work)


def exceeded(limit: str, what: str) -> Finished:
    message = f"The run {what}. Raise limits.{limit} if that is to be expected."
    return failed(f"{limit}_limit", message, f"{limit}_limit")


def _check_budget(work: Work) -> None:
    hold, cap = f"budget:{work.spec.name}", work.spec.limits.daily_cost
    if work.journal.spent_today < cap:
        if work.host.probing == hold:
            work.lift_hold()
        return
    reason = f"Agent {work.spec.name!r} has spent its daily_cost of ${cap:g} for this UTC day."
    if work.host.local:
        raise Stop(failed("daily_cost_limit", reason, "daily_cost_limit"))
    seconds = min(_BUDGET_PROBE_SECONDS, _DAY - time.time() % _DAY)
    raise Stop(Parked(f"budget: {reason}", seconds, hold, probed=True))
