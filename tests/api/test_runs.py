"""The HTTP API of runs."""

import json
import os
import stat
from concurrent.futures import ThreadPoolExecutor

import httpx2

from support.processes import eventually, free_port

TOOLS = """
import asyncio

async def linger() -> None:
    await asyncio.Event().wait()

def echo(text: str) -> str:
    return text
"""


def test_a_run_from_submit_to_replay_cancel_and_retry(project, model):
    project.write("kit.py", TOOLS)
    project.configure('agents.a.tools = ["kit:echo", "kit:linger"]')
    model.plan("p", [{"tools": [["echo", {"text": "x"}]]}, {"text": "An answer.", "delay": 1}])
    model.plan("slow", [{"tools": [["linger", {}]]}])
    api = project.serve()
    body = {"prompt": "plan:p/t", "session": "s", "metadata": {"n": 2**70, "empty": []}}

    queued = api.post("/v1/runs", json=body).json()
    assert (queued["status"], queued["output"], queued["cost"]) == ("queued", None, None)
    assert api.get(f"/v1/runs/{queued['id']}?wait=0.1").json()["status"] == "queued"
    with api.stream("GET", f"/v1/runs/{queued['id']}/events") as stream:
        project.worker()
        frames = stream.read().decode().strip().split("\n\n")
    live = [json.loads(frame.partition("data: ")[2]) for frame in frames if "data: " in frame]

    run = api.result(queued["id"])
    assert (run["session"], run["output"], run["metadata"]) == ("s", "An answer.", body["metadata"])
    assert run["usage"]["output_tokens"] == model.stats()["output_tokens"]
    assert (live[-1]["type"], live[-1]["run"]) == ("run.finished", run)
    stored = [event for event in live[:-1] if event["type"] != "text.delta"]
    assert len(stored) < len(live) - 1
    assert api.events(run["id"], **{"Last-Event-ID": "3"})[:-1] == stored[4:]

    slow, behind = api.submit("plan:slow/l", session="s"), api.submit("Never.", session="s")
    assert api.post(f"/v1/runs/{slow}/retry").status_code == 409
    assert api.post(f"/v1/runs/{behind}/cancel").json()["status"] == "cancelled"
    eventually(lambda: model.requests("l"))
    api.post(f"/v1/runs/{slow}/cancel")
    assert api.result(slow)["status"] == "cancelled"
    assert [event["type"] for event in api.events(behind)] == ["run.finished"]

    again = api.result(api.post(f"/v1/runs/{behind}/retry").json()["id"])
    assert (again["id"] != behind, again["session"], again["status"]) == (True, "s", "succeeded")
    assert api.post(f"/v1/runs/{again['id']}/cancel").json()["status"] == "succeeded"


def test_idempotency_keys_and_listing(project):
    api = project.serve()
    body = {"prompt": "Hello.", "idempotency_key": "k", "metadata": {"a": 1, "b": 2}}

    first = api.submit(**body)
    assert api.submit(**body | {"metadata": {"b": 2, "a": 1}, "priority": "normal"}) == first
    assert api.post("/v1/runs", json=body | {"prompt": "Other."}).status_code == 409
    assert api.submit(**body, tenant="another") != first

    runs = [api.submit("Hello.", session="a/b c") for _ in range(7)]
    for run in runs[::2]:
        api.post(f"/v1/runs/{run}/cancel")
    query = {"session": "a/b c", "status": "cancelled", "limit": 2}
    page = api.get("/v1/runs", params=query).json()
    last = api.get("/v1/runs", params=query | {"cursor": page["next"]}).json()
    assert [run["id"] for run in page["items"] + last["items"]] == runs[::-2]
    assert last["next"] is None
    assert len(api.runs()) == 9

    quoted = api.submit('Find  the\n"Needle".')
    assert [run["title"] for run in api.runs(q='the "needle')] == ['Find the "Needle".']
    assert [run["id"] for run in api.runs(id_prefix=quoted[:10])] == [quoted]
    assert api.runs(id_prefix="*") == []
    assert [agent["name"] for agent in api.get("/v1/agents").json()["items"]] == ["default"]


def test_bad_requests_are_refused_with_their_cause_and_odd_ones_are_understood(project):
    api = project.serve()
    refused = {
        b"{": "Not valid JSON",
        b"[]": "table of keys",
        b"{}": "prompt: this is required",
        b'{"prompt": " "}': "blank",
        b'{"promt": "x"}': "Did you mean 'prompt'",
        b'{"prompt": "x", "agent": "defualt"}': "Did you mean 'default'",
        b'{"prompt": "x", "priority": "urgent"}': "'high', 'normal' or 'low'",
        b'{"prompt": "x", "origin": "forged"}': "unknown key 'origin'",
        b'{"prompt": "x", "metadata": ' + b"[" * 100_000: "nested",
    }
    for body, words in refused.items():
        response = api.post("/v1/runs", content=body)
        assert (response.status_code, words in response.json()["error"]["message"]) == (400, True)
    assert api.post("/v1/runs", content=b" " * (25 * 2**20 + 1)).status_code == 413
    for path in ["/v1/runs?status=done", "/v1/runs?cursor=x", "/v1/runs/x?wait=soon"]:
        assert api.get(path).status_code == 400
    for path in ["/v1/runs/x", "/v1/runs/x/events", "/v1/runs/%00%ff"]:
        assert api.get(path).status_code == 404
    assert api.runs() == []

    odd = b'\xef\xbb\xbf{"prompt": "a\\u0000\\ud83d \xff",\r\n "session": "\\udc00"}'
    assert api.post("/v1/runs", content=odd).json()["session"] == "\ufffd"


def test_with_no_token_set_one_is_made_and_kept_private(project):
    del os.environ["WAKELOOP_TOKEN"]
    port = free_port()
    api = project.serve(port=port)
    file = project.folder / ".wakeloop" / "token"

    assert api.get("/v1/runs").status_code == 401
    assert httpx2.get(f"{api.base_url}/healthz").status_code == 200
    assert api.get("/v1/runs", headers={"Authorization": f"Bearer {file.read_text()}"}).is_success
    assert stat.S_IMODE(file.stat().st_mode) == 0o600

    second = project.cli("serve", "--port", port)
    assert (second.returncode, "Try another --port" in second.stderr) == (2, True)
    api.process.terminate()
    assert api.process.wait(60) == 0


def test_a_server_that_stops_answers_those_who_wait(project, redis_server):
    api = project.serve()
    run = api.submit("Hello.")

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(api.get, f"/v1/runs/{run}?wait=600")
        eventually(lambda: redis_server.client.pubsub_channels("*ended:*"))
        api.process.terminate()

    assert waiting.result().json()["status"] == "queued"
