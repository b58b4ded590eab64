"""The yardstick for webhooks: a FastAPI route that checks nothing and does one Redis write."""

import os

import redis.asyncio
from fastapi import FastAPI, Request

app = FastAPI()
store = redis.asyncio.from_url(os.environ["WAKELOOP_REDIS_URL"])


@app.post("/hooks/github")
async def receive(request: Request):
    return {"length": await store.rpush("bare", await request.body())}
