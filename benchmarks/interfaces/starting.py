"""How long commands take to get going."""

import statistics
import subprocess
import sys
import time

from interfaces.bench import fresh_project, median_ms
from support.project import WAKELOOP

SDK_ALONE = """
import anthropic, sys
tools = [{"name": "lookup", "input_schema": {"type": "object"}}]
messages = [{"role": "user", "content": sys.argv[1]}]
anthropic.Anthropic().messages.create(model="m", max_tokens=9, tools=tools, messages=messages)
"""


async def start_up():
    commands = {"ours": [WAKELOOP, "run"], "sdk": [sys.executable, "-c", SDK_ALONE]}
    spans = {name: [] for name in commands}
    with fresh_project() as project:
        for n, name in enumerate([*commands] * 5):
            began = time.time()
            command = [*commands[name], f"plan:none/t{n}"]
            subprocess.run(command, cwd=project.folder, capture_output=True, check=True)
            spans[name].append(project.model.stats(times=True)["first_seen_at"][f"t{n}"] - began)
        ours, sdk = map(statistics.median, spans.values())
        return {
            "run: seconds to the first request": ours,
            "run: over a script with the SDK alone": ours / sdk,
            "--help: ms": median_ms(lambda: project.cli("--help"), 5),
            "runs: ms": median_ms(lambda: project.cli("runs"), 5),
        }


BENCHMARKS = [start_up]
