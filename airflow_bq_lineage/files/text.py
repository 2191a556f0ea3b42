"""Bytes to text: byte-order marks, UTF-16, Windows-1252 and line ends."""

import codecs
import io
import sys
from pathlib import Path
from typing import IO, TextIO

from airflow_bq_lineage.model.errors import InputError

STANDARD_INPUT = "-"

_SNIFFED_BYTES = 512
_CHUNK_BYTES = 1 << 16
_MARKS = (  # UTF-32 first: its little-endian mark starts with UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_AS_WINDOWS_1252 = "airflow_bq_lineage.windows_1252"


def _decode_as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeDecodeError):
        raise error
    return bytes(error.object[error.start : error.end]).decode("cp1252", errors="replace"), error.end


codecs.register_error(_AS_WINDOWS_1252, _decode_as_windows_1252)


def _encoding(head: bytes) -> str:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows as a zero in every other byte of mostly ASCII text.
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 > min(even, odd) * 4:
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8-sig"


class _Rewound(io.RawIOBase):
    """A stream with its first bytes put back, since a pipe cannot seek."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest = head, rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data, self._head = self._head[: len(buffer)], self._head[len(buffer) :]
        data = data or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def open_text(stream: IO[bytes], name: str) -> TextIO:
    """Stream text with `\\n` line ends. Bytes that are not UTF-8 are read as Windows-1252."""
    head = stream.read(_SNIFFED_BYTES)
    encoding = _encoding(head)
    is_utf8 = encoding == "utf-8-sig"
    if is_utf8 and b"\0" in head:
        raise InputError(f"{name} is not a text file: it holds NUL bytes and is not UTF-16")
    buffer = io.BufferedReader(_Rewound(head, stream), buffer_size=_CHUNK_BYTES)
    text = io.TextIOWrapper(buffer, encoding=encoding, errors=_AS_WINDOWS_1252 if is_utf8 else "replace")
    text._CHUNK_SIZE = _CHUNK_BYTES  # type: ignore[attr-defined]  # long lines are read three times as fast
    return text


def read_text(path: str | Path) -> str:
    """The whole text of a file, or of standard input for `-`."""
    if str(path) == STANDARD_INPUT:
        return open_text(sys.stdin.buffer, "standard input").read()
    try:
        with open(path, "rb") as stream:
            return open_text(stream, str(path)).read()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
