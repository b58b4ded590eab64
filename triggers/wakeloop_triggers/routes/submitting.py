"""Submits a trigger's prompt, and turns each way that can go into an outcome."""

from wakeloop.app import Wakeloop
from wakeloop.errors import Conflict, InvalidInput
from wakeloop.intake.arrival import Outcome
from wakeloop.intake.prompt import Prompt
from wakeloop.intake.recipe import failed

REPEAT = "An earlier event had the same delivery id or dedupe key."


async def submit(app: Wakeloop, prompt: Prompt) -> Outcome:
    """A prompt that is not accepted as it stands is kept as a failed run, if it can be."""
    try:
        receipt = await app.accept(prompt)
    except Conflict as error:
        return Outcome("refused", str(error))
    except InvalidInput as error:
        bare = failed(prompt.model_copy(update={"deliver": []}), prompt.failure or error)
        if prompt.failure and not prompt.deliver:
            return Outcome("refused", str(error))
        return await submit(app, bare)
    if receipt.duplicate:
        return Outcome("duplicate", REPEAT, receipt.run.split())
    if prompt.failure:
        return Outcome("failed", prompt.failure, [receipt.run])
    reason = f"The rate puts it off until {prompt.due:%F %T} UTC." if prompt.due else None
    return Outcome("run", reason, [receipt.run])
