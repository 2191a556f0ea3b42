"""Which places are plain leaves. A link between two of them is a hop as it stands, and needs nothing of `steps`.

A place is wide, and not plain, if it is a star, lies above another, or is spelled in two ways in its table.
"""

from collections.abc import Iterator

import numpy as np

from airflow_bq_lineage.graph.arrays import Mask, Numbers, Records, among, distinct
from airflow_bq_lineage.graph.fields import fold, is_star
from airflow_bq_lineage.graph.graph import Graph
from airflow_bq_lineage.graph.places import ANY_FIELD, ROWS_FIELD, Places, field_of, place_of
from airflow_bq_lineage.model.schema import STAR


class PlainPlaces:
    def __init__(self, graph: Graph, downstream: bool) -> None:
        links = graph.columns.direction(downstream)
        named = distinct(np.concatenate([links.near, links.far, _listed_places(graph)]))
        paths = _Paths(graph.places)
        are_wide = paths.are_wide(named)
        self._plain, self._wide = named[~are_wide], named[are_wide]
        wide_starts = distinct(paths.folded(links.near[among(links.near, self._wide)]))
        self._covered = self._plain[paths.are_within(self._plain, wide_starts)]

    def are_plain(self, places: Numbers) -> Mask:
        """A place that no event names is neither plain nor wide."""
        return among(places, self._plain)

    def are_wide(self, places: Numbers) -> Mask:
        return among(places, self._wide)

    def are_covered(self, places: Numbers) -> Mask:
        """Whether each is plain, and a link starts above it."""
        return among(places, self._covered)


def _listed_places(graph: Graph) -> Numbers:
    """Each table's rows, and the paths in its schemas."""
    tables = graph.tables.values()
    number = graph.places.fields.__getitem__
    fields = [field for table in tables for field in (ROWS_FIELD, *map(number, table.types))]
    owners = np.array([table.number for table in tables], np.int64).repeat([1 + len(table.types) for table in tables])
    return place_of(owners, np.array(fields, np.int64))


class _Paths:
    """What the name of each field says, worked out once for all the tables that have such a field."""

    def __init__(self, places: Places) -> None:
        fields = places.fields
        unusual = Records(4)
        for number, name in enumerate(fields.in_order):  # it grows by the names that are looked up here
            if name and ("." in name or name == STAR or not name.islower()):
                unusual.add([number, fields[name.rpartition(".")[0]], fields[fold(name)], is_star(name)])
        self._above: Numbers = np.full(len(fields), ANY_FIELD)
        self._folded: Numbers = np.arange(len(fields))
        self._starred: Mask = self._folded == ANY_FIELD
        numbers, *facts = unusual.columns()
        self._above[numbers], self._folded[numbers], self._starred[numbers] = facts

    def folded(self, places: Numbers) -> Numbers:
        """Each with `fold` of its field."""
        fields = field_of(places)
        return places - fields + self._folded.take(fields)

    def are_wide(self, named: Numbers) -> Mask:
        above = distinct(np.concatenate([named[:0], *(places for _, places in self._ways_up(named))]))
        spellings = distinct(np.concatenate([named, above]))
        folded = np.sort(self.folded(spellings[~self._starred[field_of(spellings)]]))
        spelled_twice = folded[1:][folded[1:] == folded[:-1]]
        return self._starred.take(field_of(named)) | among(named, above) | self.are_within(named, spelled_twice)

    def are_within(self, places: Numbers, folded: Numbers) -> Mask:
        """Whether each is one of `folded`, or lies beneath one."""
        found = among(self.folded(places), folded)
        for positions, above in self._ways_up(places) if len(folded) else ():
            found[positions] |= among(self.folded(above), folded)
        return found

    def _ways_up(self, places: Numbers) -> Iterator[tuple[Numbers, Numbers]]:
        """A level at a time, up to the empty path: which of `places` have a path so far above them, and that path."""
        positions = np.arange(len(places))
        while (is_path := (fields := field_of(places)) > ANY_FIELD).any():
            positions, places = positions[is_path], (places - fields + self._above[fields])[is_path]
            yield positions, places
