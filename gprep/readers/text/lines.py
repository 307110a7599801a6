"""Making untidy text fit for the fast parsers."""

import numpy as np

from gprep.engine.jit import jit

U = np.uint64
_TAB, _LINE_FEED, _RETURN, _SPACE = b"\t\n\r "


@jit
def tidy_lines(
    text: np.ndarray, marks: np.ndarray, separator: int, spaces: bool, hashtags: bool, out: np.ndarray, kept: np.ndarray
) -> tuple[int, int, int]:
    """Copy the lines that are neither empty nor comments to `out`, and their positions to `kept`.

    `text` ends with a line feed, and `marks` says which bytes start a comment. With `spaces`, each run of blanks
    within a line becomes one `separator`. With `hashtags`, a line stays if a word follows its mark at once.
    Returns the number of bytes and of lines copied, and of lines seen.
    """
    at, size, count, seen = U(0), U(0), 0, 0
    while at < U(len(text)):
        while (text[at] == _SPACE or text[at] == _TAB) and (spaces or text[at] != separator):
            at += U(1)
        skip = text[at] == _LINE_FEED or text[at] == _RETURN
        if marks[text[at]]:
            skip = not hashtags or text[at + U(1)] <= _SPACE or marks[text[at + U(1)]]
        if skip:
            while text[at] != _LINE_FEED:
                at += U(1)
        else:
            after_blank = False
            while text[at] != _LINE_FEED:  # No branch on the byte: runs of blanks cannot be predicted.
                byte = text[at]
                blank = spaces & ((byte == _SPACE) | (byte == _TAB) | (byte == _RETURN))
                out[size] = separator if blank else byte
                size += U(not (blank & after_blank))
                after_blank = blank
                at += U(1)
            size -= U(after_blank)
            out[size] = _LINE_FEED
            size += U(1)
            kept[count] = seen
            count += 1
        at += U(1)
        seen += 1
    return np.int64(size), count, seen  # type: ignore[return-value]
