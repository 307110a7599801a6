"""Saying what a file is, when it is not what it should be."""

import re

HEAD_BYTES = 512
_HTML = re.compile(rb"<(!doctype\s+html|html|head|body|title|meta|script|h1)\b", re.IGNORECASE)


def what_instead(head: bytes, expected: str) -> str:
    """What a file that begins with `head` is, given that it is not what was `expected`. It completes "It is ..."."""
    if head.startswith(b"version https://git-lfs"):
        return f"a Git LFS pointer, not {expected}; run `git lfs pull` where it came from"
    if _HTML.search(head):
        return f"an HTML page, not {expected}; a login portal or a proxy may have answered instead"
    return f"not {expected}: it begins with {head[:16]!r}" if head else f"empty, not {expected}"
