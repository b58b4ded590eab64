"""Checks images and PDFs, because a provider refuses every request that holds a broken one."""

import base64
import io

from wakeloop.messages import Media, Text
from wakeloop.text import clean, clip

_IMAGES = {"image/png", "image/jpeg", "image/gif", "image/webp"}
_PDF = "application/pdf"
_MAX_IMAGE_BYTES = 5 * 2**20
_MAX_PDF_BYTES = 24 * 2**20
_MAX_SIDE = 8000


def is_media(media_type: str) -> bool:
    return media_type.startswith(("image/", "audio/", "video/")) or media_type == _PDF


def checked(media: Media) -> Media | Text:
    """The same block, or a note in its place."""
    if problem := _problem(media):
        return Text(f"[{clip(clean(media.media_type), 60)} content was left out: {problem}.]")
    return media


def _problem(media: Media) -> str | None:
    if media.media_type not in _IMAGES and media.media_type != _PDF:
        return "only PNG, JPEG, GIF, WebP and PDF can be shown"
    limit = _MAX_PDF_BYTES if media.media_type == _PDF else _MAX_IMAGE_BYTES
    if len(media.data) > limit:
        return f"it is larger than {limit // 2**20} MB in base64"
    try:
        content = base64.b64decode(media.data, validate=True)
    except ValueError:
        return "it is not valid base64"
    if not content:
        return "it is empty"
    if media.media_type == _PDF:
        return None if b"%PDF-" in content[:1024] else "it is not a PDF"
    return _image_problem(content, media.media_type)


def _image_problem(content: bytes, media_type: str) -> str | None:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(content), formats=["PNG", "JPEG", "GIF", "WEBP"]) as image:
            if max(image.size) > _MAX_SIDE:
                return f"a side is longer than {_MAX_SIDE} pixels"
            image.load()
            found = "image/jpeg" if image.format == "MPO" else image.get_format_mimetype()
    except Exception:  # Pillow's decoders raise many kinds.
        return "it is corrupt"
    return None if found == media_type else f"it is really {found}"
