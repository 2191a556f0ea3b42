"""Names as numbers, and records as arrays of them: an object for each of a million links is too slow."""

from array import array
from collections.abc import Hashable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]
Mask = NDArray[np.bool_]

_Key = TypeVar("_Key", bound=Hashable)


class Numbering(dict[_Key, int]):
    """Gives each key the next number when it is first looked up."""

    def __init__(self) -> None:
        self.in_order: list[_Key] = []

    def __missing__(self, key: _Key) -> int:
        number = self[key] = len(self.in_order)
        self.in_order.append(key)
        return number


class Records:
    """Rows of `width` numbers, which grow by a few rows or by whole columns until they are read."""

    def __init__(self, width: int) -> None:
        self._width, self._numbers = width, array("Q")  # unsigned, which fills faster

    def add(self, row_after_row: list[int]) -> None:
        self._numbers.fromlist(row_after_row)

    def add_columns(self, first: Numbers, *others: Numbers | int) -> None:
        rows = np.empty((len(first), self._width), np.int64)
        for position, column in enumerate((first, *others)):
            rows[:, position] = column
        self._numbers.frombytes(rows.ravel().view(np.uint8).data)

    def row(self, position: int) -> Sequence[int]:
        return self._numbers[position * self._width : (position + 1) * self._width]

    def columns(self) -> Numbers:
        return np.frombuffer(self._numbers, np.int64).reshape(-1, self._width).T


def distinct(numbers: Numbers) -> Numbers:
    """In rising order. `np.unique` is several times slower at this."""
    rising = np.sort(numbers)
    is_new = np.ones(len(rising), bool)
    is_new[1:] = rising[1:] != rising[:-1]
    return rising[is_new]


def ranked(numbers: Numbers) -> tuple[Numbers, Numbers]:
    """The distinct numbers, none of which is negative, and the position of each number among them."""
    if numbers.max(initial=0) > len(numbers):
        rising = distinct(numbers)
        return rising, rising.searchsorted(numbers)
    is_used = np.bincount(numbers) > 0  # small numbers need no sorting
    return np.flatnonzero(is_used), (is_used.cumsum() - 1)[numbers]


def first_positions(numbers: Numbers) -> Numbers:
    """Where each number first stands."""
    return np.sort(np.unique(numbers, return_index=True)[1])


def among(numbers: Numbers, rising: Numbers) -> Mask:
    if not len(rising):
        return np.zeros(len(numbers), bool)
    found: Mask = rising.take(rising.searchsorted(numbers), mode="clip") == numbers
    return found


class Groups:
    """The positions at which each number stands in an array."""

    def __init__(self, numbers: Numbers) -> None:
        self._positions = np.argsort(numbers, kind="stable")
        self._rising = numbers[self._positions]

    def of_each(self, wanted: Numbers) -> tuple[Numbers, Numbers]:
        """For each match, in the order of `wanted`: its position in `wanted`, and its position in the array."""
        starts = self._rising.searchsorted(wanted)
        counts = self._rising.searchsorted(wanted, side="right") - starts
        owners = np.repeat(np.arange(len(wanted)), counts)
        return owners, self._positions[(starts + counts - counts.cumsum())[owners] + np.arange(len(owners))]

    def between(self, low: int, beyond: int) -> Numbers:
        return np.sort(self._positions[self._rising.searchsorted(low) : self._rising.searchsorted(beyond)])
