"""Lines of output as UTF-8, many at a time, put together from parts that are each worded once."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from airflow_bq_lineage.graph.arrays import Numbers, ranked

_LINES_PER_BLOCK = 1000


class Part(NamedTuple):
    numbers: Numbers  # one for each line
    words: Callable[[int], str]


def block(*lines: str) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def blocks(*parts: Part) -> Iterator[bytes]:
    """The last part ends the line."""
    texts: list[bytes] = []
    lines = np.empty((len(parts[0].numbers), len(parts)), np.int32)
    for position, (numbers, words) in enumerate(parts):
        used, ranks = ranked(numbers)
        lines[:, position] = ranks + len(texts)
        texts += [words(number).encode() for number in used.tolist()]
    by_number = np.array(texts, object)
    for start in range(0, len(lines), _LINES_PER_BLOCK):
        yield b"".join(by_number.take(lines[start : start + _LINES_PER_BLOCK].ravel()).tolist())
