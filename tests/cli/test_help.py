"""Help, completion and the manual cover every command."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from wakeloop_triggers.cli import load_commands
from wakeloop_triggers.cli.common import cli


def commands(app=cli, path="wakeloop"):
    for name in app:
        if not name.startswith("-"):
            yield f"{path} {name}", app[name]
            yield from commands(app[name], f"{path} {name}")


@pytest.fixture(autouse=True, scope="module")
def _commands():
    load_commands()


def test_help_is_in_groups_and_imports_nothing_heavy(bare_project):
    shown = bare_project.cli("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})

    imported = {line.rpartition("|")[2].strip() for line in shown.stderr.splitlines()}
    assert "cyclopts" in imported
    assert imported.isdisjoint({"asyncio", "pydantic", "redis", "fastapi", "httpx2", "textual"})
    places = [shown.stdout.index(word) for word in ("─ Start", "│ init", "─ Watch", "│ tail")]
    assert places == sorted(places)


def test_the_manual_names_every_command_and_option():
    page = (Path(__file__).parents[2] / "docs/cli.md").read_text()
    missing = [name for name, _ in commands() if name not in page]
    for name, app in commands():
        arguments = app.assemble_argument_collection() if app.default_command else []
        options = [each.name for each in arguments if each.name.startswith("--")]
        missing += [f"{name} {option}" for option in options if option not in page]
    assert missing == []


def test_bash_completes_commands_options_and_agents(bare_project):
    bare_project.configure("[agents.triage]\n[agents.writer]")
    script = """
        source <(wakeloop completion bash)
        offer() {
            COMP_WORDS=($1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            COMP_LINE=$1; COMP_POINT=${#1}
            _wakeloop; echo "${COMPREPLY[@]}"
        }
        offer 'wakeloop ses'; offer 'wakeloop runs --status fa'; offer 'wakeloop chat --agent tr'
    """
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"

    offers = subprocess.check_output(["bash", "-c", script], env=os.environ | {"PATH": path})

    assert offers.split() == [b"sessions", b"failed", b"triage"]
