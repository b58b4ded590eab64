"""`POST /hooks/NAME`, as a plain Starlette route because it is a hot path."""

import asyncio
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

from starlette.background import BackgroundTasks
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from wakeloop.app import Wakeloop
from wakeloop.errors import InvalidInput, NotFound, StoreUnavailable
from wakeloop.intake.arrival import Arrival
from wakeloop_triggers.api.wire import read_bytes, refusal, reply
from wakeloop_triggers.deliveries import slack_actions
from wakeloop_triggers.webhooks.hook import Hook
from wakeloop_triggers.webhooks.verification import Unverified

_BYTES_WORTH_A_THREAD = 2**20
_SECONDS_BETWEEN_NOTES = 1


class Endpoint:
    def __init__(self, app: Wakeloop, hooks: Mapping[str, Hook]) -> None:
        self._app, self._hooks = app, hooks
        self._unnoted: Counter[Hook] = Counter()
        self._next_note: dict[Hook, float] = {}

    async def handle(self, request: Request) -> Response:
        if not (hook := self._hooks.get(name := request.path_params["name"])):
            raise NotFound(f"There is no webhook {name!r}.")
        headers = dict(request.headers.items())
        if request.method == "OPTIONS":
            return _consent(hook, headers)
        try:
            body = await read_bytes(request)
            if len(body) < _BYTES_WORTH_A_THREAD:
                arrivals = hook.open(headers, body)
            else:
                arrivals = await asyncio.to_thread(hook.open, headers, body)
        except ClientDisconnect:
            return refusal(400, "The body was cut short.")
        except HTTPException as error:
            return await self._turn_away(hook, error.status_code, error.detail)
        except Unverified as error:
            return await self._turn_away(hook, 401, str(error))
        except InvalidInput as error:
            await hook.route.record("refused", str(error))
            raise
        if hook.settings.verify == "slack" and (answer := await self._for_slack(hook, arrivals[0])):
            return answer
        return await _store(hook, arrivals)

    async def _for_slack(self, hook: Hook, arrival: Arrival) -> Response | None:
        """Slack also sends its challenge and our bot's buttons here."""
        payload = arrival.payload if isinstance(arrival.payload, dict) else {}
        if payload.get("type") == "url_verification":
            with suppress(StoreUnavailable):
                await hook.route.record("filtered", "Slack's challenge was answered.")
            return reply({"challenge": payload.get("challenge")})
        if payload.get("type") == "block_actions" and await slack_actions.handle(
            self._app, payload
        ):
            await hook.route.record("filtered", "A button of an approval was pressed.")
            return reply({"runs": []})
        return None

    async def _turn_away(self, hook: Hook, status: int, reason: str) -> Response:
        """Anybody can get this far, so it stores no content, and writes once a second at most."""
        self._unnoted[hook] += 1
        if (now := time.monotonic()) >= self._next_note.get(hook, 0):
            self._next_note[hook] = now + _SECONDS_BETWEEN_NOTES
            with suppress(StoreUnavailable):
                await hook.route.record("unverified", reason, count=self._unnoted.pop(hook))
        return refusal(status, reason)


async def _store(hook: Hook, arrivals: list[Arrival]) -> Response:
    runs: list[str] = []
    afterwards, headers = BackgroundTasks(), {}
    for arrival in arrivals:
        outcome, bookkeeping = await hook.route.store(arrival)
        afterwards.add_task(bookkeeping)
        runs += outcome.runs
        headers = {"Wakeloop-Outcome": outcome.kind, "Wakeloop-Arrival": outcome.arrival}
    response = reply({"runs": runs}, headers=headers)
    response.background = afterwards
    return response


def _consent(hook: Hook, headers: Mapping[str, str]) -> Response:
    """CloudEvents senders ask before they deliver."""
    allowed = {"Allow": "POST"}
    if hook.settings.verify == "cloudevents" and "webhook-request-origin" in headers:
        allowed |= {"WebHook-Allowed-Origin": "*", "WebHook-Allowed-Rate": "*"}
    return Response(headers=allowed)
