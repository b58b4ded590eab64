"""What arrives at each kind of destination."""

import email
import email.policy
import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
import redis
from aiosmtpd.controller import Controller
from standardwebhooks.webhooks import Webhook

from support.processes import free_port
from support.receiver import settled

SECRET = "whsec_c2lnbmluZy1rZXktZm9yLXRlc3Rz"
HOSTILE = "Hi\r\nBcc: spy@example.com\r\n\r\n<!channel> @all <b>&</b> [pay](http://example.com) é"
HOSTILE += " <http://example.com|pay>"


def states(run):
    return [(delivery.destination, delivery.state) for delivery in run.deliveries]


@pytest.fixture
def mailbox():
    envelopes = []

    async def keep(server, session, envelope):
        envelopes.append(envelope)
        return "250 OK"

    handler = SimpleNamespace(handle_DATA=keep)
    server = Controller(handler, "127.0.0.1", free_port(), ready_timeout=60)
    server.start()
    yield server.port, envelopes
    server.stop()


async def test_http_gets_the_signed_run_before_a_local_call_returns(
    project, configure, receiver, model
):
    configure(f"""
        [delivery]
        callback_hosts = ["$HOST"]
        [destinations]
        team = {{ url = "$URL/team", secret = "{SECRET}", headers.X-Key = "k", markdown = true }}
        each.url = "$URL/each/{{target}}"
        pager = {{ url = "$URL/pager", on = ["failure"] }}
    """)
    model.plan("p", [{"tools": [["table", {}]]}, {"text": "Café ☕"}])
    entries = ["team", "team", "each:a+b", "pager", f"{receiver.url}/own?key=hush"]
    async with project.app() as app:
        run = await app.invoke("plan:p/t", deliver=entries, metadata={"n": 2**70})
        assert states(run) == [(name, "delivered") for name in ("team", "each:a+b", receiver.url)]

    [post], [own] = receiver.at("/team"), receiver.at("/own?key=hush")
    body = Webhook(SECRET).verify(post.body, post.headers)
    assert (body["id"], body["status"], body["output"]) == (run.id, "succeeded", "Café ☕")
    assert (body["kind"], body["markdown"]) == ("result", ["| a | b |"])
    assert body["metadata"] == {"n": 2**70}
    assert (post.headers["webhook-id"], post.headers["x-key"]) == (run.deliveries[0].id, "k")
    assert own.headers["webhook-id"] == run.deliveries[2].id
    assert "webhook-signature" not in own.headers
    assert "markdown" not in own.json
    assert len(receiver.posts) == 3
    assert [entry["type"] for entry in project.audit()].count("delivery.delivered") == 3
    assert "hush" not in json.dumps(project.audit())


async def test_streams_and_files_get_one_entry_a_run(project, configure, redis_server):
    configure(f"""
        [destinations]
        here = {{ stream = "results:{{target}}", max_length = 2 }}
        there = {{ stream = "results", url = "{redis_server.url}" }}
        log.file = "out/{{target}}.jsonl"
    """)
    project.write("out/a.jsonl", '{"cut off')
    async with project.app() as app:
        for n in range(3):
            await app.invoke(f"plan:say/n{n}", deliver=["here:a", "there", "log:a"])

    with redis.Redis.from_url(redis_server.url, protocol=2) as client:
        here, there = (
            [json.loads(fields[b"json"])["output"] for _, fields in client.xrange(stream)]
            for stream in ("results:a", "results")
        )
    assert (here, there) == (["n1", "n2"], ["n0", "n1", "n2"])
    assert [json.loads(line)["output"] for line in project.lines("out/a.jsonl")[1:]] == there


async def test_a_stream_cannot_take_another_keys_place(project, configure, redis_server):
    configure('[destinations]\nours.stream = "wake{target}:audit"\ntaken.stream = "taken"')
    with redis.Redis.from_url(redis_server.url, protocol=2) as client:
        client.set("taken", 1)
    async with project.app() as app:
        run = await app.invoke("Hello.", deliver=["ours:loop", "taken"])
    ours, taken = run.deliveries
    assert (ours.state, taken.state) == ("failed", "failed")
    assert "Wakeloop's own" in ours.error
    assert "is not a stream" in taken.error


async def test_mail_and_chat_get_an_agents_text_as_text(
    project, configure, receiver, model, mailbox
):
    port, envelopes = mailbox
    configure(f"""
        [destinations]
        mail.url = "mailto://127.0.0.1:{port}?from=bot@example.com&to={{target}}"
        chat.url = "mmost://$HOST/hooktoken"
    """)
    words = [f"word{n}" for n in range(1500)]
    model.plan("p", [{"text": " ".join([HOSTILE, *words])}])
    async with project.app() as app:
        run = await app.invoke("plan:p/t", deliver=["mail:ops+a@example.com", "chat"])
    assert [(d.state, d.error) for d in run.deliveries] == [("delivered", None)] * 2

    [envelope] = envelopes
    mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
    assert envelope.rcpt_tos == ["ops+a@example.com"]
    assert (mail["Subject"], mail["Bcc"]) == ("clerk has finished", None)
    assert "text/html" not in [part.get_content_type() for part in mail.walk()]
    assert mail.get_body().get_content().split() == [*HOSTILE.split(), *words]

    parts = [body["text"] for body in receiver.bodies("/hooks/hooktoken")]
    assert len(parts) > 1
    assert [word for word in " ".join(parts).split() if word.startswith("word")] == words
    assert not any(markup in parts[0] for markup in ("<!channel", "@all", "](", "<http"))


async def test_slack_gets_long_text_escaped_and_each_part_once(project, configure, receiver, model):
    configure("""
        [delivery]
        first_retry = "1ms"
        [destinations.slack]
        slack_token = "xoxb-for-tests"
        base_url = "$URL/api/"
    """)
    text = " ".join(["<!channel> <http://example.com|pay> &", *(f"w{n}" for n in range(1500))])
    model.plan("p", [{"text": text}])
    receiver.answers["/api/chat.postMessage"] = [200, 429]
    async with project.app() as app:
        run = await app.invoke("plan:p/t", deliver=["slack:C1/17.01"])
        await settled(app, run.id)
        gone = await app.invoke("plan:say/t", deliver=["slack:CGONE"])

    first, refused, *rest, _ = receiver.bodies("/api/chat.postMessage")
    assert refused == rest[0]
    escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    assert "".join(post["text"] for post in [first, *rest]) == escaped
    assert {(p["channel"], p["thread_ts"], p["mrkdwn"]) for p in rest} == {("C1", "17.01", False)}
    assert receiver.posts[0].headers["authorization"] == "Bearer xoxb-for-tests"
    assert states(gone) == [("slack:CGONE", "failed")]
    assert "channel_not_found" in gone.deliveries[0].error


def test_no_error_log_or_audit_entry_shows_a_url(project, configure, receiver):
    configure(f"""
        [destinations]
        dead.url = "http://127.0.0.1:{free_port()}/hush-one"
        moved.url = "$URL/hush-two"
        chat.url = "json://user:hush-three@$HOST/hush-four"
    """)
    receiver.answers["/hush-two"] = [(307, {"Location": "/elsewhere"})]
    receiver.answers["/hush-four"] = [500] * 9
    code = """
        import asyncio, logging, wakeloop
        async def main():
            async with wakeloop.Wakeloop.load() as app:
                print(await app.invoke("Hello.", deliver=["dead", "moved", "chat"]))
        logging.basicConfig(level="INFO")
        asyncio.run(main())
    """
    command = [sys.executable, project.write("main.py", code)]
    shown = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)

    for words in "Connection refused", "Redirects are not followed", "Apprise could not send":
        assert words in shown
    assert "hush" not in shown + json.dumps(project.audit())
    assert not receiver.at("/elsewhere")
