"""Decodes MIME as mail programs write it, where the standard library keeps to the letter."""

import base64
import email
import re
from contextlib import suppress
from email.headerregistry import HeaderRegistry
from email.message import Message
from email.policy import EmailPolicy
from typing import Any

from wakeloop.text import clean

# What senders mean by these names: mostly a larger charset, of which the named one is a part.
_CHARSETS = {
    "us-ascii": "utf-8",
    "iso-8859-1": "cp1252",
    "iso-8859-8-i": "iso-8859-8",
    "iso-8859-9": "cp1254",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "big5": "cp950",
    "euc-kr": "cp949",
    "ks_c_5601-1987": "cp949",
    "shift_jis": "cp932",
    "windows-31j": "cp932",
    "iso-2022-jp": "iso2022_jp_ext",
    "windows-874": "cp874",
}
_CHARSET_OF_WORD = re.compile(r"(?<==\?)[\w-]+(?=\?[bBqQ]\?)")
_ENCODING = "content-transfer-encoding"


class _Lenient(EmailPolicy):  # type: ignore[type-arg, unused-ignore]
    def header_fetch_parse(self, name: str, value: str) -> Any:
        if name.lower() == _ENCODING:
            return value.strip("; \t\r\n").lower()
        with suppress(UnicodeError):
            meant = _CHARSET_OF_WORD.sub(lambda label: _charset(label[0]), value)
            return super().header_fetch_parse(name, meant)
        return value


# Every header is read as plain text: the parsers for addresses and ids raise on malformed ones.
_POLICY = _Lenient(header_factory=HeaderRegistry(use_default_map=False))


def parse(raw: bytes) -> Message:
    message = email.message_from_bytes(raw, policy=_POLICY)
    for part in message.walk():
        if part.get_content_type() == "message/rfc822" and part[_ENCODING] == "base64":
            inner = part.get_payload(0)
            if isinstance(inner, Message) and not inner.keys():  # It was taken for a bare text.
                with suppress(ValueError):
                    forwarded = base64.b64decode(bytes_of(inner))
                    part.set_payload([email.message_from_bytes(forwarded, policy=_POLICY)])
    return message


def bytes_of(part: Message) -> bytes:
    content = part.get_payload(decode=True)
    return content if isinstance(content, bytes) else b""


def text_of(part: Message) -> str:
    content = bytes_of(part)
    with suppress(LookupError, ValueError):  # Senders make up names of charsets.
        return clean(content.decode(_charset(part.get_content_charset("utf-8")), "replace"))
    return clean(content.decode(errors="replace"))


def file_name(part: Message) -> str | None:
    with suppress(TypeError, UnicodeError):  # It has one, in pieces that do not fit together.
        return part.get_filename()
    return "attachment"


def _charset(label: str) -> str:
    return _CHARSETS.get(label.lower(), label)
