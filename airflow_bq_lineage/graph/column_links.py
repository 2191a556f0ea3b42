"""Every column link of a graph, as three numbers: its source's place, its target's place and its kind."""

from functools import cached_property

from airflow_bq_lineage.graph.arrays import Groups, Numbering, Numbers, Records
from airflow_bq_lineage.graph.links import Kind, Link
from airflow_bq_lineage.graph.places import ROWS_FIELD, Places, place_of


class Direction:
    """The links as a walk meets them, upstream or downstream. A link's number is its position in each array."""

    def __init__(self, near: Numbers, far: Numbers, kinds: Numbers) -> None:
        self.near, self.far, self.kinds = near, far, kinds

    @cached_property
    def by_near_place(self) -> Groups:
        return Groups(self.near)

    def at_table(self, table: int) -> Numbers:
        return self.by_near_place.between(place_of(table, ROWS_FIELD), place_of(table + 1, ROWS_FIELD))


class ColumnLinks:
    def __init__(self) -> None:
        self.places = Places()
        self.kinds: Numbering[Kind] = Numbering()
        self.records = Records(3)

    def named(self, number: int) -> Link:
        source, target, kind = self.records.row(number)
        return Link(*self.places.end(source), *self.places.end(target), self.kinds.in_order[kind])

    def direction(self, downstream: bool) -> Direction:
        return self._directions[downstream]

    @cached_property
    def _directions(self) -> tuple[Direction, Direction]:
        sources, targets, kinds = self.records.columns()
        return Direction(targets, sources, kinds), Direction(sources, targets, kinds)
