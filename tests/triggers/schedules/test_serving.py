"""Schedules in real processes: replicas, outages, the API and the command line."""

import json
import time
from datetime import datetime

from support.processes import eventually
from support.project import kill

STAMPED = """
    [schedules.beat]
    every = "1s"
    backlog = 1000
    metadata = { tick = "{{ tick }}" }
"""
TENANTS = """
    [schedules.shared]
    cron = "@yearly"

    [tokens.acme]
    secret = "acme-secret"
    scopes = ["admin"]
    tenant = "acme"

    [tokens.viewer]
    secret = "viewer-secret"
    scopes = ["read"]
"""
ACME, VIEWER = ({"Authorization": f"Bearer {name}-secret"} for name in ["acme", "viewer"])


def ticks(api, **filters):
    times = [datetime.fromisoformat(run["metadata"]["tick"]) for run in api.runs(**filters)]
    return sorted(int(moment.timestamp()) for moment in times)


def wait_for_more(api, count, **filters):
    wanted = len(ticks(api, **filters)) + count
    eventually(lambda: len(ticks(api, **filters)) >= wanted)


def test_each_tick_gets_one_run_though_a_replica_and_then_redis_are_killed(project, redis_server):
    project.configure(STAMPED)
    doomed, survivor = project.serve(), project.serve()
    wait_for_more(survivor, 3)
    kill(doomed.process)
    wait_for_more(survivor, 3)
    redis_server.kill()
    outage_ends = time.time() + 2
    eventually(lambda: time.time() > outage_ends)
    redis_server.start()
    eventually(lambda: survivor.is_ready() and ticks(survivor)[-1] > outage_ends)
    found = ticks(survivor)
    assert found == list(range(found[0], found[-1] + 1))


def test_a_replica_that_dies_while_firing_is_taken_over(project):
    project.write(
        "source.py",
        """
        import os, pathlib

        def rows():
            if not (mark := pathlib.Path("died")).exists():
                mark.touch()
                os._exit(1)
            return ["a", "b"]
        """,
    )
    project.configure('[schedules.it]\nevery = "1s"\nitems = "source:rows"\nmissed = "skip"')
    assert project.start("serve", "--port", 0).wait(90) == 1
    api = project.up()
    status = eventually(lambda: (s := api.get("/v1/schedules/it").json())["last_success"] and s)
    died = (project.folder / "died").stat().st_mtime
    first = api.get("/v1/batches").json()["items"][-1]
    assert datetime.fromisoformat(first["name"].split()[1]).timestamp() < died + 0.1
    assert first["counts"]["succeeded"] == 2
    assert status["last_batch"]


def test_a_prompt_knows_the_last_success_and_its_output_and_a_timeout_blocks_nothing(
    project, model
):
    project.configure(
        """
        [agents.default]
        tools = ["read_file", "nothing_to_report"]

        [schedules.digest]
        cron = "@yearly"
        overlap = "skip"
        prompt = "plan:digest/a"
        metadata.tick = "{{ tick }}"
        metadata.since = "{{ last_success }}"
        metadata.was = "{{ previous_output }}"

        [schedules.slow]
        cron = "@yearly"
        overlap = "skip"
        prompt = "plan:slow/b"
        limits = { time = "100ms" }
        """
    )
    api = project.serve()

    def fire(name):
        return api.post(f"/v1/schedules/{name}/fire")

    def digest(step):
        model.plan("digest", [step])
        return api.result(fire("digest").json()["run"])

    model.plan("slow", [{"text": "Late.", "delay": 30}])
    slow = fire("slow").json()["run"]
    assert fire("slow").status_code == 409
    project.worker()
    assert api.result(slow)["status"] == "failed"
    assert fire("slow").status_code == 202

    first = digest({"text": "Three things."})
    assert (first["metadata"]["since"], first["metadata"]["was"]) == ("never", "")
    assert digest({"fail": [400] * 9})["status"] == "failed"
    silent = digest({"tools": [["nothing_to_report", {}]]})
    assert silent["metadata"]["since"] == first["metadata"]["tick"]
    last = digest({"text": "One more."})
    assert last["metadata"]["since"] == silent["metadata"]["tick"]
    assert last["metadata"]["was"] == "Three things."
    assert api.get("/v1/schedules/digest").json()["last_run"] == last["id"]


def test_a_schedule_made_by_api_outlives_its_replica_and_can_be_paused_and_deleted(project):
    project.configure(STAMPED.replace("backlog", 'session = "clock"\nbacklog'))
    maker, other = project.serve(), project.serve()
    body = {"every": "1s", "session": "made", "backlog": 1000, "metadata": {"tick": "{{ tick }}"}}
    assert maker.put("/v1/schedules/made", json=body).json()["source"] == "api"
    kill(maker.process)
    wait_for_more(other, 1, session="made")
    kill(other.process)
    api = project.serve()
    wait_for_more(api, 1, session="made")

    def stays_quiet():
        wait_for_more(api, 1, session="clock")
        before = ticks(api, session="made")
        wait_for_more(api, 2, session="clock")
        return ticks(api, session="made") == before

    assert project.cli("schedules", "pause", "made").returncode == 0
    assert api.get("/v1/schedules/made").json()["next"] == []
    assert stays_quiet()
    before, resumed = ticks(api, session="made"), time.time()
    assert not api.post("/v1/schedules/made/resume").json()["paused"]
    wait_for_more(api, 1, session="made")
    assert ticks(api, session="made")[len(before)] > resumed

    assert api.delete("/v1/schedules/made").status_code == 200
    assert api.get("/v1/schedules/made").status_code == 404
    assert stays_quiet()


def test_the_api_keeps_a_schedule_within_its_tenant_and_away_from_code(project):
    project.configure(TENANTS)
    api = project.serve()

    def put(name, headers=ACME, **fields):
        return api.put(f"/v1/schedules/{name}", json=fields, headers=headers)

    def listed(headers=None, **query):
        page = api.get("/v1/schedules", headers=headers, params=query).json()
        return [(item["tenant"], item["name"]) for item in page["items"]], page["next"]

    yearly = {"cron": "@yearly", "metadata": {"word": "${WAKELOOP_TOKEN}"}}
    assert put("mine", **yearly).status_code == 200
    assert put("mine", None, tenant="globex", **yearly).status_code == 200
    assert put("mine", tenant="globex", **yearly).status_code == 403
    assert put("mine", VIEWER, **yearly).status_code == 403
    assert put("shared", None, **yearly).status_code == 409
    assert api.delete("/v1/schedules/shared").status_code == 409
    for fields, message in [
        ({"items": "os:listdir", **yearly}, "unknown key 'items'"),
        ({"deliver": ["https://example.invalid/"], **yearly}, "no destination"),
        ({"prompt": "{{ oops }}", **yearly}, "prompt: unknown variable"),
        ({"tenant": "{{ 'globex' }}", **yearly}, "plain name"),
        ({"prompt": "x" * 100_000, **yearly}, "larger than 100 kB"),
        ({"cron": "0 0 31 4 *"}, "never fire"),
        ({"at": "2001-01-01T00:00"}, "in the past"),
    ]:
        refusal = put("bad", **fields)
        assert (refusal.status_code, message in refusal.text) == (400, True), refusal.text
        assert str(project.folder) not in refusal.text

    assert listed(ACME) == ([("acme", "mine")], None)
    some, cursor = listed(limit=2)
    assert some + listed(cursor=cursor)[0] == [
        ("acme", "mine"),
        ("globex", "mine"),
        (None, "shared"),
    ]
    for action in ["pause", "resume", "fire"]:
        assert api.post(f"/v1/schedules/shared/{action}", headers=ACME).status_code == 404
    run = api.run(api.post("/v1/schedules/mine/fire", headers=ACME).json()["run"])
    assert (run["tenant"], run["metadata"]) == ("acme", {"word": "${WAKELOOP_TOKEN}"})

    assert api.delete("/v1/schedules/mine", headers=ACME).status_code == 200
    fired = project.cli("schedules", "fire", "mine", "--tenant", "globex").stdout.strip()
    assert api.run(fired)["tenant"] == "globex"
    rows = json.loads(project.cli("schedules", "--json").stdout)
    assert [(row["name"], row["unfinished"]) for row in rows] == [("mine", 1), ("shared", 0)]
    assert "globex/mine" in project.cli("schedules").stdout
    assert "/v1/schedules/{name}/fire" in api.get("/openapi.json").json()["paths"]


def test_a_schedule_that_cannot_fire_says_so_and_holds_up_no_other(project):
    project.configure("[agents.a]\n[agents.b]")
    api = project.serve()
    api.put("/v1/schedules/orphan", json={"every": "1s", "agent": "b"}).raise_for_status()
    kill(api.process)
    project.configure("[agents.a]\n[schedules.old]\nat = 2001-01-01T00:00:00")
    api = project.serve()
    api.put("/v1/schedules/soon", json={"at": time.time() + 0.5}).raise_for_status()
    assert [run["origin"] for run in eventually(lambda: api.runs(agent="a"))] == ["schedule:soon"]
    eventually(lambda: "Schedule 'orphan' cannot fire" in api.process.log.read_text())
    assert api.process.log.read_text().count("schedule.never_fired") == 1
