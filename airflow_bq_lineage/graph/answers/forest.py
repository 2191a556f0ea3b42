"""Hops laid out as trees. A place's own hops stand under the first hop that reached it, or else under a root."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from airflow_bq_lineage.graph.arrays import Groups, Mask, Numbers, ranked

_DEEPEST = 32  # a branch goes on under a new root from here, or its indent alone would fill the screen
_ABOVE, _OWN = str.maketrans({"0": "│  ", "1": "   "}), {"0": "├─ ", "1": "└─ "}


class Trees(NamedTuple):
    """Each array has an entry for each line, from the top."""

    hops: Numbers
    starts_tree: Mask
    goes_on_elsewhere: Mask  # its far place has hops, but not under this line
    indents: Numbers  # in binary: a 1, then for each level down to its own whether that is the last of its siblings


class _Level(NamedTuple):
    hops: Numbers  # siblings are together, in the order of the hops above them
    above: Numbers  # a position in the level above, or among the roots


def indent_text(indent: int) -> str:
    digits = f"{indent:b}"
    return digits[1:-1].translate(_ABOVE) + _OWN[digits[-1]]


def forest(parents: Numbers, far: Numbers) -> Iterator[Trees]:
    """Of hops from `parents` to `far`, of which those on one path are in order."""
    count = len(far)
    places, ranks = ranked(np.concatenate([parents, far]))
    parents, far = ranks[:count], ranks[count:]
    first_out, first_in = _first_hops(parents, len(places)), _first_hops(far, len(places))
    has_hops = first_out < count
    opens = np.zeros(count, bool)
    opens[first_in[has_hops & (first_in < first_out)]] = True
    roots = parents[np.sort(first_out[has_hops & (first_out <= first_in)])]
    by_parent, goes_on = Groups(parents), has_hops[far]
    while len(roots):
        levels: list[_Level] = []
        openers = np.arange(len(roots))
        while len(roots) and len(levels) < _DEEPEST:
            owners, hops = by_parent.of_each(roots)
            levels.append(_Level(hops, openers[owners]))
            openers = np.flatnonzero(opens[hops])
            roots = far[hops[openers]]
        opens[levels[-1].hops] = False
        hops, starts_tree, indents = _in_reading_order(levels)
        yield Trees(hops, starts_tree, goes_on[hops] & ~opens[hops], indents)


def _first_hops(ends: Numbers, place_count: int) -> Numbers:
    """For each place, the first hop that has it as this end, or else the number of hops."""
    first = np.full(place_count, len(ends))
    np.minimum.at(first, ends, np.arange(len(ends)))
    return first


def _in_reading_order(levels: list[_Level]) -> tuple[Numbers, Mask, Numbers]:
    sizes = _branch_sizes(levels)
    count = sizes[0].sum()
    hops, starts_tree, indents = np.empty(count, np.int64), np.zeros(count, bool), np.empty(count, np.int64)
    # For each hop of the level above: its indent, and how many lines before its children belong to higher levels.
    indent = np.ones(len(levels[0].hops), np.int64)
    offsets = np.zeros_like(indent)
    for level, size in zip(levels, sizes, strict=True):
        before = size.cumsum() - size
        lines = offsets[level.above] + before
        indent = indent[level.above] * 2 + (np.diff(level.above, append=-1) != 0)
        hops[lines], indents[lines] = level.hops, indent
        if level is levels[0]:
            starts_tree[lines] = np.diff(level.above, prepend=-1) != 0
        offsets = lines + 1 - (before - np.arange(len(size)))
    return hops, starts_tree, indents


def _branch_sizes(levels: list[_Level]) -> list[Numbers]:
    """For each hop of each level, its own line and those beneath it."""
    sizes = [np.ones(len(level.hops), np.int64) for level in levels]
    for depth in range(len(levels) - 1, 0, -1):
        np.add.at(sizes[depth - 1], levels[depth].above, sizes[depth])
    return sizes
