"""A user's Redis stream as a source of events."""

import json

from support.processes import eventually
from support.project import kill
from support.redis import RedisServer

CONFIG = """
[runtime]
lease = "1s"

[notifications.orders]
source = "redis-stream"
stream = "orders"
prompt = "Order {{ payload.id }}"
"""
GROUP = "wakeloop:orders"


def is_drained(client):
    [group] = client.xinfo_groups("orders")
    return group["pending"] == 0 and group["last-delivered-id"] == client.xrevrange("orders")[0][0]


async def test_entries_from_before_the_start_and_while_down_come_once_and_in_order(
    project, redis_server, listening
):
    project.configure(CONFIG)
    client = redis_server.client
    client.xadd("orders", {"id": 1, "note": "early"})
    async with listening() as replica:
        client.xadd("orders", {"data": json.dumps({"id": 2, "lines": [1]})})
        first, second = await replica.prompts(2)
        assert first.payload == {"id": "1", "note": "early"}
        assert second.payload == {"id": 2, "lines": [1]}
    client.xadd("orders", {"id": 3})
    async with listening() as replica:
        assert await replica.texts(3) == ["Order 1", "Order 2", "Order 3"]
        await replica.until(lambda: is_drained(client))
    assert client.xlen("orders") == 3


async def test_bad_entries_block_nothing(project, redis_server, listening):
    project.configure(CONFIG)
    for fields in [{"no": "id"}, {"id": b"\xff\0"}, {"id": "x" * 26 * 2**20}, {"id": "last"}]:
        redis_server.client.xadd("orders", fields)
    async with listening() as replica:
        missing, odd, last = await replica.prompts(3)
        assert "payload.id" in missing.failure
        assert (odd.prompt, last.prompt) == ("Order \ufffd\ufffd", "Order last")
        [reason] = await replica.reasons("orders", "refused")
        assert "larger than 25 MB" in reason


async def test_a_dead_consumers_entry_is_taken_over_while_we_run(project, redis_server, listening):
    project.configure(CONFIG)
    client = redis_server.client
    client.xadd("orders", {"id": 1})
    async with listening() as replica:
        await replica.prompts(1)
        with client.pipeline() as atomically:
            atomically.xadd("orders", {"id": 2}).xreadgroup(GROUP, "dead", {"orders": ">"})
            assert atomically.execute()[1]
        assert await replica.texts(2) == ["Order 1", "Order 2"]


async def test_another_server_may_restart_and_its_stream_be_made_anew(
    project, listening, tmp_path_factory
):
    other = RedisServer(tmp_path_factory.mktemp("other"))
    project.configure(f'{CONFIG}url = "{other.url}"')
    async with listening() as replica:
        other.start()
        try:
            other.client.xadd("orders", {"id": 1}, id="1-0")
            await replica.prompts(1)
            other.kill()
            other.start()
            other.client.xadd("orders", {"id": 2})
            await replica.prompts(2)
            other.client.delete("orders")
            other.client.xadd("orders", {"id": 3}, id="1-0")
            assert await replica.texts(3) == ["Order 1", "Order 2", "Order 3"]
        finally:
            other.kill()


async def test_entries_and_jobs_are_read_again_after_our_redis_restarts(
    project, redis_server, listening
):
    project.configure(CONFIG)
    redis_server.client.xadd("orders", {"id": 1})
    async with listening() as replica:
        await replica.prompts(1)
        redis_server.kill()
        redis_server.start()
        redis_server.client.xadd("orders", {"id": 2})
        redis_server.client.xadd("wakeloop:jobs", {"job": '{"prompt": "A job"}'})
        assert sorted(await replica.texts(3)) == ["A job", "Order 1", "Order 2"]


def test_two_replicas_one_killed_midway_make_a_run_of_each_entry_and_job(project, redis_server):
    project.configure(CONFIG)
    client, doomed, survivor = redis_server.client, project.serve(), project.serve()
    with client.pipeline() as together:
        for n in range(200):
            together.xadd("orders", {"id": n})
            together.xadd("wakeloop:jobs", {"job": '{"prompt": "The same job."}'})
        together.execute()
    eventually(lambda: client.xlen("wakeloop:jobs") < 200)
    kill(doomed.process)
    eventually(lambda: is_drained(client) and not client.xlen("wakeloop:jobs"))
    origins = sorted(run["origin"] for run in survivor.runs())
    assert origins == ["notification:orders"] * 200 + ["stream"] * 200
