"""Editors accept what Wakeloop accepts, and mark the usual slips."""

import json
import re
import textwrap
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from wakeloop_triggers.cli.schema import schema_text

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def mistakes():
    Draft202012Validator.check_schema(schema := json.loads(schema_text()))

    def find(toml):
        table = json.loads(json.dumps(tomllib.loads(toml), default=str))
        return list(Draft202012Validator(schema).iter_errors(table))

    return find


def test_the_committed_copy_is_true():
    fix = "Run: wakeloop schema > docs/wakeloop.schema.json"
    is_true = (ROOT / "docs/wakeloop.schema.json").read_text() == schema_text()
    assert is_true, fix


def test_every_example_and_every_table_in_the_manual_is_accepted(mistakes):
    files = [file.read_text() for file in ROOT.glob("examples/*/wakeloop.toml")]
    pages = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    blocks = map(textwrap.dedent, re.findall(r"(?s)```toml\n(\[(?!tool|project).*?)```", pages))

    assert files
    assert [m.message for toml in files for m in mistakes(toml)] == []
    # An excerpt may leave out what is required.
    assert [m.message for b in blocks for m in mistakes(b) if m.validator != "required"] == []


@pytest.mark.parametrize(
    ("toml", "is_right"),
    [
        ("agents.a = {model = 'x', ask = ['a', {tool = 'b'}], limits.time = '1h30m'}", True),
        ("agents.a = {model.name = 'x', limits = {time = 90, cost = '${COST}'}}", True),
        ("webhooks.w = {verify = 'github', secret = ['a', 'b'], rate = '10/m'}", True),
        ("agents.a.instrutions = ''", False),
        ("agents.a.model.nmae = 'x'", False),
        ("agents.a.tools = 'shell'", False),
        ("agents.a.limits = 'few'", False),
        ("agents.a.limits.steps = 'many'", False),
        ("agents.a.limits.steps = 0", False),
        ("mcp.m.command = 'one string'", False),
        ("schedules.s = {every = '1h', prompt = 'x', priority = 'urgent'}", False),
    ],
)
def test_short_forms_pass_and_slips_do_not(mistakes, toml, is_right):
    assert (mistakes(toml) == []) == is_right
