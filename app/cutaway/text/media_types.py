"""A file that comes with a media type, and perhaps with no name to tell its kind by."""

import functools
import mimetypes
import re

# Python's own table lacks these. The system's is not asked, since it differs from one machine to the next.
_OFFICE = "application/vnd.openxmlformats-officedocument"
_MORE = {
    f"{_OFFICE}.wordprocessingml.document": ".docx",
    f"{_OFFICE}.spreadsheetml.sheet": ".xlsx",
    f"{_OFFICE}.presentationml.presentation": ".pptx",
    "application/vnd.ms-outlook": ".msg",
    "application/vnd.apple.numbers": ".numbers",
    "application/vnd.apple.pages": ".pages",
    "application/octet-stream": "",
    "text/markdown": ".md",
    "text/calendar": ".ics",
}


@functools.cache
def _known() -> mimetypes.MimeTypes:
    return mimetypes.MimeTypes()


def named(name: str, media_type: str) -> str:
    """The name, with its media type's suffix if it has none. The end of “Minutes 3.4” is no suffix."""
    if re.search(r"\.(?=\d*[a-z])[a-z\d]{1,10}$", name, re.IGNORECASE):
        return name
    media_type = media_type.partition(";")[0].strip().lower()
    return name + _MORE.get(media_type, _known().guess_extension(media_type, strict=False) or "")
