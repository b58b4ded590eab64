"""The stand-in's Message Batches API, which has each request answered as a message."""

import asyncio
import re
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import orjson
from aiohttp import web
from standin_messages import Refused, StandIn, answer, error, error_body
from standin_rules import Json

CUSTOM_ID = re.compile(r"[a-zA-Z0-9_-]{1,64}$")


class Batches:
    """A batch ends when it is next looked at, unless `/_batching` holds it."""

    def __init__(self, model: StandIn) -> None:
        self.model = model
        self.clear()

    def clear(self) -> None:
        self.batches: dict[str, Json] = {}
        self.batching: Json = {}

    async def create(self, request: web.Request) -> web.Response:
        model, requests = self.model, orjson.loads(await request.read())["requests"]
        names = [entry["custom_id"] for entry in requests]
        valid = names and len(set(names)) == len(names) and all(map(CUSTOM_ID.match, names))
        if not valid or any(entry["params"].get("stream") for entry in requests):
            model.violations.append("a batch needs requests with unique ids and no stream")
            return error(400, model.violations[-1])
        fault = (self.batching.get("fail") or [None]).pop(0)
        if isinstance(fault, int):
            return error(fault, "planned fault")
        model.counts.update(batches=1, batched_requests=len(requests))
        name = f"msgbatch_{time.time_ns()}"
        self.batches[name] = {"requests": requests, "created": datetime.now(UTC)}
        if fault == "hang":
            await asyncio.sleep(3600)
        return error(500, "planned fault") if fault else answer(self.describe(name, request))

    async def show(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        if not (batch := self.batches.get(name)):
            return error(404, "no such batch")
        action = request.match_info.get("action")
        if action == "results":
            if "results" not in batch:
                return error(400, "the batch has not ended")
            lines = b"".join(orjson.dumps(line) + b"\n" for line in reversed(batch["results"]))
            return web.Response(body=lines, content_type="application/binary")
        if action == "cancel" and "results" not in batch:
            self.model.counts["batches_cancelled"] += "cancelled" not in batch
            batch["cancelled"] = datetime.now(UTC)
        else:
            self.advance(batch)
        return answer(self.describe(name, request))

    async def index(self, request: web.Request) -> web.Response:
        names = list(reversed(self.batches))
        if after := request.query.get("after_id"):
            names = names[names.index(after) + 1 :]
        page = names[: int(request.query.get("limit", 20))]
        for name in page:
            self.advance(self.batches[name])
        ends = {"first_id": page[0], "last_id": page[-1]} if page else {}
        data = [self.describe(name, request) for name in page]
        return answer({"data": data, "has_more": len(names) > len(page), **ends})

    async def configure(self, request: web.Request) -> web.Response:
        self.batching = orjson.loads(await request.read())
        return answer({})

    def advance(self, batch: Json) -> None:
        if "results" not in batch and ("cancelled" in batch or not self.batching.get("hold")):
            batch["ended"] = datetime.now(UTC)
            batch["results"] = [
                {"custom_id": entry["custom_id"], "result": self.result(batch, entry["params"])}
                for entry in batch["requests"]
            ]

    def result(self, batch: Json, params: Json) -> Json:
        if "cancelled" in batch:
            return {"type": "canceled"}
        try:
            turn = self.model.admit(orjson.dumps(params))
        except Refused as refused:
            return {"type": "errored", "error": error_body(*refused.args)}
        if turn.fault:
            return {"type": "expired"}
        return {"type": "succeeded", "message": self.model.message(turn)}

    def describe(self, name: str, request: web.Request) -> Json:
        batch = self.batches[name]
        counts = dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0)
        if ended := batch.get("ended"):
            counts |= Counter(line["result"]["type"] for line in batch["results"])
        else:
            counts["processing"] = len(batch["requests"])
        status = "canceling" if "cancelled" in batch else "in_progress"
        return {
            "id": name,
            "type": "message_batch",
            "processing_status": "ended" if ended else status,
            "request_counts": counts,
            "created_at": batch["created"],
            "expires_at": batch["created"] + timedelta(days=1),
            "ended_at": ended,
            "cancel_initiated_at": batch.get("cancelled"),
            "archived_at": None,
            "results_url": ended and f"{request.url.origin()}/v1/messages/batches/{name}/results",
        }
