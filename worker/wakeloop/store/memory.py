"""What an agent keeps beyond one run: its memory, and its wakes to come."""

from wakeloop.agent.ports import Fact
from wakeloop.store import records
from wakeloop.store.leases import Claim
from wakeloop.store.link import Link, persistently

MAX_FACTS = 10_000


class StoredMemory:
    def __init__(self, link: Link, claim: Claim) -> None:
        self._link, self._lease = link, claim.lease
        self._key = _key(claim.prompt.tenant, claim.agent)

    async def write(self, name: str, text: str | None) -> bool:
        fields = self._lease.sid, self._lease.token, self._key, name, text or "", MAX_FACTS
        return bool(await persistently(lambda: self._link.run("remember", *fields)))

    async def facts(self, *, after: int = 0, most: int = -1) -> list[Fact]:
        found = await persistently(lambda: self._link.run("recall", self._key, after, most))
        return [Fact(name.decode(), text.decode(), int(version)) for name, text, version in found]

    async def cancel_wake(self, name: str) -> bool:
        fields = self._lease.sid, self._lease.token, name
        return bool(await persistently(lambda: self._link.run("cancel_wake", *fields)))


async def forget_all(link: Link, tenant: str | None, agent: str) -> None:
    key = link.prefix + _key(tenant, agent)
    await link.call("UNLINK", key, f"{key}:versions")


def _key(tenant: str | None, agent: str) -> str:
    return f"memory:{records.digest(tenant, agent)}"
