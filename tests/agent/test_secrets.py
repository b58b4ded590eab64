"""Which values are secrets, and that tools do not spread them."""

import os

import pytest
from mcp import types

from support.events import events_of, only, results
from wakeloop import Agent, redaction
from wakeloop.config.loading import load_settings
from wakeloop.tools.mcp.results import blocks_of


def test_credentials_are_masked_and_ordinary_settings_are_not(project):
    hidden = {
        "VAULT": "in-a-secret-setting",
        "CONNECTION": "passed-to-a-program",
        "DB_PASS": "named-like-one",
        "HOOK_SECRET_PATH": "/in/f3Kq81LmZx07",
        "PASSWORD_OF_USER": "correct-horse",
        "SITE": "0123456789abcdefghijKLM",
    }
    shown = {
        "SMALL": "claude-haiku-4-5-20251001",
        "GATEWAY": "http://localhost:11434/v1",
        "SHOP_HOST": "shop.example.com",
        "DOCS_DIR": "/srv/documents",
        "JIRA_PROJECT_KEY": "PLATFORM",
        "POSTGRES_PASSWORD": "postgres",
    }
    project.write(".env", "\n".join(f"{name}={value}" for name, value in (hidden | shown).items()))
    os.environ["DATABASE_URL"] = "mysql://shop:inside-a-url@db/shop"
    project.configure("""
        runtime.not_secret = ["JIRA_PROJECT_KEY"]
        mcp.s.command = ["server", "${CONNECTION}", "${DOCS_DIR}", "${JIRA_PROJECT_KEY}"]
        destinations.d = { url = "https://${SHOP_HOST}/in", headers.Accept = "application/json" }
        [agents.a]
        instructions = "${SITE}"
        model = { name = "${SMALL}", base_url = "${GATEWAY}", api_key = "${VAULT}" }
    """)

    load_settings()

    assert {redaction.redact(v) for v in (*hidden.values(), "inside-a-url")} == {"[secret]"}
    readable = " ".join([*shown.values(), "application/json"])
    assert redaction.redact(readable) == readable


@pytest.mark.parametrize(
    ("line", "toml", "text"),
    [
        ("SESSION_COOKIE_DOMAIN=localhost", "", "localhost"),
        ("SSH_KEY_FILE=deploy.pem", "", "deploy.pem"),
        ("GOOGLE_APPLICATION_CREDENTIALS=account.json", "", "account.json"),
        ("AUTH_HOST=example.com", "agents.a.description = '${AUTH_HOST}'", "example.com"),
        ("PLAN=Basic subscription", "", "subscription"),
        ("ZONE_TZ=Europe/Berlin", "mcp.s.command = ['date', '${ZONE_TZ}']", "Europe/Berlin"),
        ("NODE_ENV=production", "mcp.s.command = ['node', '${NODE_ENV}']", "production"),
        ("DB=mysql://shop:customers@db/customers", "runtime.not_secret = ['DB']", "customers"),
    ],
)
def test_an_everyday_value_stays_readable(project, line, toml, text):
    project.write(".env", line)
    project.configure(toml or "agents.a = {}")

    load_settings()

    assert redaction.redact(text) == text


@pytest.mark.parametrize(
    ("header", "secret"),
    [
        ("X-Assertion = '{}'", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJzaG9wIn0.c2lnbmVk-_0"),
        ("X-Gateway = 'Basic {}'", "dXNlcjpwYXNz"),
        ("Authorization = 'Bearer {}'", "opensesame"),
    ],
)
def test_a_credential_in_a_header_is_masked(project, header, secret):
    project.configure(f"agents.a.model.headers.{header.format(secret)}")

    load_settings()

    assert redaction.redact(secret) == "[secret]"


async def test_a_secret_leaves_no_tool_and_its_mask_cannot_replace_it(project, model):
    secret = 'say "open sesame"'
    project.write(".env", f"SHOP_TOKEN='{secret}'")
    file = project.write("work/app.ini", f"token = {secret}\nretries = 1\n")
    project.write(
        "kit.py",
        """
        import os
        from wakeloop import ToolReturn

        def echo():
            yield {"token": os.environ["SHOP_TOKEN"]}
            yield ToolReturn({"token": os.environ["SHOP_TOKEN"]})
        """,
    )
    project.configure("""
        [agents.a]
        tools = ["kit:echo", "read_file", "write_file", "edit_file"]
        allow = ["*_file"]
        workspace.path = "work"
    """)
    calls = [
        ["echo", {}],
        ["read_file", {"path": "app.ini"}],
        ["write_file", {"path": "app.ini", "content": "token = [hidden secret]\nretries = 2\n"}],
        ["edit_file", {"path": "app.ini", "old": "retries = 1", "new": "retries = 3"}],
        ["read_result", {"number": 999}],
    ]
    model.plan("p", [{"tools": [call]} for call in calls])

    async with project.app() as app:
        events = await events_of(app, "plan:p/t")

    echoed, read, written, _, nothing = results(events)
    assert echoed == '{"token":"[hidden secret]"}'
    assert read == "token = [hidden secret]\nretries = 1\n"
    assert written.startswith("Not run. [hidden secret] stands for")
    assert nothing.endswith("answer, or use another tool.")
    assert file.read_text() == f"token = {secret}\nretries = 3\n"
    assert len(only(events, "tool.event")) == 1
    assert "sesame" not in f"{events}{model.requests('t')}"


async def test_an_mcp_servers_error_gets_the_mask_that_cannot_be_written_back(model):
    redaction.keep_secret("open sesame")

    def parse():
        line = types.TextContent(text="Bad line: token = open sesame")
        return blocks_of(types.CallToolResult(content=[line], is_error=True))

    model.plan("p", [{"tools": [["parse", {}]]}])

    events = await events_of(Agent(tools=[parse]), "plan:p/t")

    assert results(events) == ["Bad line: token = [hidden secret]"]
