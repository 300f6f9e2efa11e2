"""Bytes as text. It is apart from the table reader, so that other readers need not load Polars."""

import io
from typing import IO, TextIO

from propriety.data.read.formats import first_bytes

_HEAD = 2**23
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def find_encoding(file: IO[bytes]) -> str:
    """The usual encoding in which the start of a file can be read."""
    head = first_bytes(file, _HEAD)
    if head.isascii():
        return "utf_8"
    import charset_normalizer

    if len(head) == _HEAD:  # End on a whole character, in UTF-16 too.
        head = head[: (max(head.rfind(b"\n"), head.rfind(b"\r")) + 1) // 2 * 2]
    # Tables have too little prose to judge, so judge one character and take what decodes.
    found = charset_normalizer.from_bytes(
        head, steps=1, chunk_size=1, threshold=100, cp_isolation=_ENCODINGS
    ).best()
    if found is None:
        raise UnicodeError
    return found.encoding


def decode(file: IO[bytes], encoding: str | None) -> TextIO:
    """A file as text in which every line ends with a line feed."""
    return io.TextIOWrapper(file, encoding or find_encoding(file))
