"""An IMAP mailbox, opened read-only: people and other programs can go on using it."""

import asyncio
import hashlib
import socket
import ssl
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from imapclient import SEEN, IMAPClient  # type: ignore[import-untyped, unused-ignore]

from wakeloop.config.notifications import NotificationSettings
from wakeloop.errors import ConfigError, describe
from wakeloop.sources import Inbox, Notification
from wakeloop.tools.threads import in_thread
from wakeloop_triggers.notifications.mail import Mail

_TIMEOUT = 60
_LONGEST_IDLE = 600  # Servers and routers drop a connection that is silent for long.
_AT_ONCE = 200
_ATTEMPTS = 12  # With the pauses between connections, this gives a server some minutes.
_OUTLINE = "BODY.PEEK[HEADER.FIELDS (MESSAGE-ID FROM DATE SUBJECT)]"
Fetched = dict[bytes, Any]


class MailSource:
    def __init__(self, settings: NotificationSettings) -> None:
        self._settings = settings
        self._failures: Counter[int] = Counter()
        try:
            self._tls = ssl.create_default_context(cafile=settings.ca_file)
        except OSError as error:
            raise ConfigError(f"cannot use {settings.ca_file} as ca_file: {error}.") from None

    async def __call__(self, inbox: Inbox) -> None:
        settings = self._settings
        is_implicit = settings.tls == "implicit"
        connect = partial(IMAPClient, ssl=is_implicit, ssl_context=self._tls, timeout=_TIMEOUT)
        client = await in_thread(partial(connect, settings.host, settings.port))
        try:
            status = await in_thread(partial(self._open, client))
            await _Visit(client, settings, inbox, self._failures).follow(status)
        finally:
            with suppress(OSError):  # This also wakes the thread that waits for mail.
                client.socket().shutdown(socket.SHUT_RDWR)
            await in_thread(partial(_close, client))

    def _open(self, client: IMAPClient) -> Fetched:
        settings = self._settings
        assert settings.password
        if settings.tls == "starttls":
            client.starttls(self._tls)
        password = settings.password.get_secret_value()
        # LOGIN carries only ASCII.
        log_in = client.login if (settings.user + password).isascii() else client.plain_login
        log_in(settings.user, password)
        client.normalise_times = False
        status: Fetched = client.select_folder(settings.mailbox, readonly=True)
        return status


def _close(client: IMAPClient) -> None:
    with suppress(OSError):
        client.shutdown()


@dataclass
class _Visit:
    """The cursor only saves work. What keeps a mail from coming twice is its mark, which also
    holds when the server renumbers the mailbox, and says so by a new UIDVALIDITY.
    """

    _client: IMAPClient
    _settings: NotificationSettings
    _inbox: Inbox
    _failures: Counter[int]

    async def follow(self, status: Fetched) -> None:
        settings, inbox, validity = self._settings, self._inbox, status[b"UIDVALIDITY"]
        place = f"{settings.user}/{settings.mailbox}"
        newest = max(await self._after(0, "*"), default=0)
        await inbox.remember(f"start {place}", f"{validity} {newest}", replace=False)
        first_validity, newest = map(int, str(await inbox.recall(f"start {place}")).split())
        existing_until = newest if validity == first_validity else 0
        cursor_key = f"cursor {place} {validity}"
        cursor = int(await inbox.recall(cursor_key) or 0)
        while True:
            uids = await self._after(cursor, f"{cursor + 1}:*")
            for start in range(0, len(uids), _AT_ONCE):
                some = uids[start : start + _AT_ONCE]
                for group in [[uid] for uid in some] if self._failures else [some]:
                    await self._attempt(group, existing_until)
                    await inbox.remember(cursor_key, str(cursor := group[-1]))
                self._failures.clear()
            if not uids:
                await self._wait()

    async def _after(self, cursor: int, span: str) -> list[int]:
        """A span that ends in * holds the newest mail, even if that is before its start."""
        found = await self._ask(self._client.search, ["UID", span])
        return sorted(uid for uid in found if uid > cursor)

    async def _attempt(self, uids: list[int], existing_until: int) -> None:
        """A server may hang up on a damaged mail. Taken one by one, the others get past it."""
        if self._failures[uids[0]] >= _ATTEMPTS:
            return
        try:
            await self._take_all(uids, existing_until)
        except Exception as error:
            self._failures[uids[0]] += 1
            if self._failures[uids[0]] == _ATTEMPTS:
                await self._inbox.refuse(
                    f"The server will not send UID {uids[0]}: {describe(error)}"
                )
            raise

    async def _take_all(self, uids: list[int], existing_until: int) -> None:
        wanted = ["FLAGS", "RFC822.SIZE", "INTERNALDATE", _OUTLINE]
        outlines = await self._ask(self._client.fetch, uids, wanted)
        skipped = []
        for uid in filter(outlines.__contains__, uids):
            id, is_read = _identity(outlines[uid]), SEEN in outlines[uid][b"FLAGS"]
            is_wanted = {"skip": False, "unread": not is_read, "all": True}[self._settings.existing]
            if uid <= existing_until and not is_wanted:
                skipped.append(id)
            elif not await self._inbox.recall(f"seen {id}"):
                await self._take(uid, id, outlines[uid][b"RFC822.SIZE"])
                await self._inbox.remember(f"seen {id}", "1")
        await asyncio.gather(*(self._inbox.remember(f"seen {id}", "1") for id in skipped))

    async def _take(self, uid: int, id: str, size: int) -> None:
        settings, inbox = self._settings, self._inbox
        if size > settings.max_bytes:
            limit = f"max_mb, which is {settings.max_mb:g}"
            return await inbox.refuse(f"The mail with UID {uid} is larger than {limit}.")
        fetched = await self._ask(self._client.fetch, [uid], ["BODY.PEEK[]"])
        if not (raw := fetched.get(uid, {}).get(b"BODY[]")):
            return await inbox.refuse(f"The mail with UID {uid} is empty, or was deleted.")
        try:
            mail = await in_thread(partial(Mail, raw))
            payload, attachments = await in_thread(mail.content)
        except Exception as error:
            return await inbox.refuse(f"The mail with UID {uid} is unreadable: {describe(error)}")
        thread = await self._thread(mail) or id
        notification = Notification(
            id=id,
            event="mail",
            payload=payload | {"thread": thread},
            headers=mail.headers,
            attachments=attachments,
            session=thread,
        )
        reason = mail.loop_risk(settings.user)
        if not reason and mail.is_automatic and not settings.automatic:
            reason = "A program sent it, and `automatic` is off."
        return await (inbox.ignore(notification, reason) if reason else inbox.put(notification))

    async def _thread(self, mail: Mail) -> str | None:
        """The id of the thread's first mail. Some programs name only the mail that they answer."""
        thread = next(iter(mail.ancestors), mail.id)
        for ancestor in dict.fromkeys(mail.ancestors[:1] + mail.ancestors[-10:]):
            if known := await self._inbox.recall(f"thread {ancestor}"):
                thread = known
                break
        if thread and mail.id:
            await self._inbox.remember(f"thread {mail.id}", thread)
        return thread

    async def _wait(self) -> None:
        client, seconds = self._client, self._settings.poll
        if await self._ask(client.has_capability, "IDLE"):
            await self._ask(client.idle)
            await self._ask(client.idle_check, min(seconds, _LONGEST_IDLE))
            await self._ask(client.idle_done)
        else:
            await asyncio.sleep(seconds)
            await self._ask(client.noop)

    @staticmethod
    async def _ask(command: Callable[..., Any], *arguments: Any) -> Any:
        return await in_thread(partial(command, *arguments))


def _identity(outline: Fetched) -> str:
    """The same wherever the mail is moved or copied to."""
    head = next((value for key, value in outline.items() if key.startswith(b"BODY[")), None) or b""
    if b"message-id:" not in head.lower():
        head += f"{outline[b'RFC822.SIZE']} {outline[b'INTERNALDATE']}".encode()
    return hashlib.sha256(b" ".join(head.split())).hexdigest()[:32]
