"""Reads a mail, however badly it was written."""

import email.utils
import re
from collections.abc import Iterator
from email.message import Message
from functools import cached_property

import html_text

from wakeloop.sources import Attachment
from wakeloop.text import clean
from wakeloop_triggers.notifications.mime import bytes_of, file_name, parse, text_of

_MAX_ATTACHMENTS = 100
_DAEMONS = "mailer-daemon", "postmaster"
_MESSAGE_ID = re.compile(r"<([^<>\s]{1,900})>")
_ADDRESS_AS_NAME = re.compile(r'(^|,)[^",;(<>@]*@[^",;(<>@]*(?=<)')
# Newer Pythons would find no address in "[Shop] News <news@example.org>".
_LENIENTLY = {"strict": False} if hasattr(email.utils, "supports_strict_parsing") else {}
# The HTML parser stops at the first end of a document, and at a picture of over 10 MB.
_STOPS_HTML = re.compile(r"</(html|body)\s*>|(?<=;base64,)[a-z0-9+/=\n]{1000,}", re.IGNORECASE)


class Mail:
    def __init__(self, raw: bytes) -> None:
        self._message = parse(raw)
        self.headers = {name.lower(): clean(value) for name, value in self._message.items()[::-1]}
        self.id = next(iter(self._ids("message-id")), None)
        self.ancestors = self._ids("references") + self._ids("in-reply-to")
        """The ids of the mails that this one follows, oldest first."""

    @cached_property
    def sender(self) -> str:
        return next(iter(self._addresses("from")), "")

    def content(self) -> tuple[dict[str, object], list[Attachment]]:
        """The payload and the attachments."""
        texts, attachments = [], []
        for part in _parts(self._message):
            if _is_body(part):
                texts.append(_text(part))
            else:
                attachments.append(_attachment(part))
        payload: dict[str, object] = {
            "from": self.sender,
            "reply_to": next(iter(self._addresses("reply-to")), self.sender),
            "to": self._addresses("to"),
            "cc": self._addresses("cc"),
            "subject": self.headers.get("subject", ""),
            "date": self.headers.get("date", ""),
            "message_id": self.id,
            "text": "\n\n".join(filter(None, texts)),
            "attachments": [attachment.name for attachment in attachments],
        }
        return payload, attachments[:_MAX_ATTACHMENTS]

    def loop_risk(self, own_address: str) -> str | None:
        """Why this mail may be the echo of one that an agent sent."""
        if self.sender in {own_address.lower(), *self._addresses("delivered-to")}:
            return "It is from the mailbox's own address."
        if (
            self._word("auto-submitted") == "auto-replied"
            or self._word("precedence") == "auto_reply"
            or self.headers.keys() & {"x-autoreply", "x-autorespond"}
            or (self.is_automatic and self.ancestors)
        ):
            return "It is an automatic reply."
        if (
            self._word("return-path") == "<>"
            or self._message.get_content_type() == "multipart/report"
            or self.sender.partition("@")[0] in _DAEMONS
        ):
            return "It is a bounce or a receipt."
        return None

    @property
    def is_automatic(self) -> bool:
        is_bulk = self._word("precedence") in ("bulk", "junk")
        is_like_ours = self._word("x-application") == "apprise"  # A destination's mail has this.
        return is_bulk or is_like_ours or self._word("auto-submitted") not in ("", "no")

    def _word(self, header: str) -> str:
        return re.split(r"[;(]", self.headers.get(header, ""))[0].strip().lower()

    def _ids(self, header: str) -> list[str]:
        return _MESSAGE_ID.findall(self.headers.get(header, ""))

    def _addresses(self, header: str) -> list[str]:
        """Read before decoding, so that an encoded display name cannot pass for the address."""
        raw = [value for name, value in self._message.raw_items() if name.lower() == header]
        line = " ".join(",".join(raw).split()).encode(errors="surrogateescape")
        listed = _ADDRESS_AS_NAME.sub(r"\1", line.decode(errors="replace"))
        found = email.utils.getaddresses([listed], **_LENIENTLY)
        return [clean(address.lower()) for _, address in found if "@" in address]


def _parts(part: Message) -> Iterator[Message]:
    """The leaves. Of several wordings of one text, only the plainest that says anything."""
    if not part.is_multipart():
        yield part
        return
    if is_forwarded := part.get_content_maintype() == "message":
        yield part  # Its text is one attachment, and its own attachments follow.
    children = [child for child in part.get_payload() if isinstance(child, Message)]
    leaves = [leaf for child in children for leaf in _parts(child)]
    if part.get_content_subtype() == "alternative":
        plain = [leaf for leaf in leaves if _is_body(leaf) and not _is_html(leaf) and _text(leaf)]
        leaves = [leaf for leaf in leaves if not (plain and _is_body(leaf) and _is_html(leaf))]
    yield from (leaf for leaf in leaves if not (is_forwarded and _is_body(leaf)))


def _is_html(part: Message) -> bool:
    return part.get_content_type() == "text/html"


def _is_body(part: Message) -> bool:
    # A multipart whose boundary is missing is all one text.
    is_broken = part.get_content_maintype() == "multipart" and not part.is_multipart()
    is_text = is_broken or part.get_content_type() in ("text/plain", "text/html")
    return is_text and not file_name(part) and part.get_content_disposition() != "attachment"


def _text(part: Message) -> str:
    text = text_of(part).replace("\r\n", "\n")
    return html_text.extract_text(_STOPS_HTML.sub("", text)) if _is_html(part) else text.strip()


def _attachment(part: Message) -> Attachment:
    name, kind = clean(file_name(part) or "attachment")[-200:], part.get_content_type()
    if part.is_multipart():  # A forwarded mail.
        inner = [p for p in part.walk() if _is_body(p)]
        head = next(p for p in part.walk() if p is not part)
        lines = [f"{key}: {head[key]}" for key in ("From", "Date", "Subject") if key in head]
        return Attachment(name=name, text=clean("\n".join([*lines, "", *map(_text, inner[:1])])))
    if part.get_content_maintype() == "text" and part.get_content_charset():
        return Attachment(name=name, media_type=clean(kind), text=text_of(part))
    return Attachment.of(name, bytes_of(part), None if kind == "application/octet-stream" else kind)
