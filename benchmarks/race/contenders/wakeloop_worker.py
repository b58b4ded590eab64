"""Wakeloop as users run it: one worker process, default settings, streaming, every step stored."""

import os
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import job

from wakeloop import Wakeloop

CONFIG = f"""
[agents.analyst]
model = "{job.MODEL}"
instructions = "{job.SYSTEM}"
tools = ["job:lookup"]
limits = {{ steps = 200, repeats = 200, cost = 1000, daily_cost = 100000 }}
"""


@asynccontextmanager
async def serve():
    Path("wakeloop.toml").write_text(CONFIG)
    os.environ["WAKELOOP_REDIS_URL"] = job.STORE
    command = [Path(sys.executable).with_name("wakeloop"), "worker"]
    with Path("worker.log").open("w") as log:
        subprocess.Popen([*command, "--concurrency", str(job.CONCURRENCY)], stdout=log, stderr=log)

    async def result(run):
        return (await run.result()).output

    async with Wakeloop.load("wakeloop.toml") as app:
        yield app.submit, result
