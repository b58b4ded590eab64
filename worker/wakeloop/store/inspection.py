"""What the Redis server says about itself."""

from redis.exceptions import ResponseError

from wakeloop.store.link import Link


async def server_info(link: Link, *sections: str) -> dict[str, str]:
    lines = (await link.call("INFO", *sections)).decode(errors="replace").splitlines()
    return dict(line.split(":", 1) for line in lines if ":" in line)


async def server_setting(link: Link, name: str) -> str | None:
    """None where CONFIG is forbidden, as it is on most hosted servers."""
    try:
        found = await link.call("CONFIG", "GET", name)
    except ResponseError:
        return None
    return found[1].decode() if found else None
