"""The tutorial works as it is written."""

import json
import os
import re
import subprocess
from pathlib import Path

from support.manual import ROOT, blocks
from support.processes import eventually, free_port
from support.project import WAKELOOP


def test_the_tutorial_from_its_first_file_to_its_last_command(bare_project, model):
    project, port, api = bare_project, free_port(), None
    os.environ["PATH"] = f"{Path(WAKELOOP).parent}:{os.environ['PATH']}"
    order, refund = ["find_order", {"number": 7}], ["refund", {"number": 7, "amount": 40}]
    model.plan("ticket", [{"tools": [order]}, {"tools": [refund]}, {"text": "Refunded 40."}])

    def enter(command):
        nonlocal api
        if command == "wakeloop up":
            api = project.up(port=port)
            return
        if command.startswith("wakeloop approv"):
            [approval] = eventually(lambda: api.get("/v1/approvals").json()["items"])
            command = command.replace(" ID", f" {approval['id'][:8]}")
        command = command.replace("8420", str(port)).replace("back.", "back. plan:ticket/t")
        result = subprocess.run(command, shell=True, capture_output=True, text=True, input="")
        assert result.returncode == 0, (command, result.stderr)

    for language, code in blocks(ROOT / "docs" / "tutorial.md", "python", "toml", "sh"):
        if language == "sh":
            for command in code.replace("\\\n", "").splitlines():
                enter(command)
        else:
            with Path(re.match(r"# ([\w.]+)", code)[1]).open("a") as file:
                file.write(code)

    def answers():
        return [json.loads(line)["output"] for line in project.lines("results.jsonl")]

    eventually(lambda: {"Refunded 40.", "Done."} <= set(answers()))
    assert project.lines("refunds.txt") == ["7 40"]
    assert "Where is order 7?" in str(model.requests("unplanned")[1])
