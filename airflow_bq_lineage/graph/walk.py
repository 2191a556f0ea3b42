"""Everything upstream or downstream of a field, each place reached by its strongest and then its shortest path."""

import sys
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import repeat

import numpy as np

from airflow_bq_lineage.graph.answer import Answer, Hops, Question
from airflow_bq_lineage.graph.arrays import Mask, Numbers, Records, first_positions
from airflow_bq_lineage.graph.graph import Graph, Table
from airflow_bq_lineage.graph.links import Effect, Kind, Link
from airflow_bq_lineage.graph.places import ANY_COLUMN, ANY_FIELD, ROWS_FIELD, field_of, place_of, table_of
from airflow_bq_lineage.graph.plain import PlainPlaces
from airflow_bq_lineage.graph.steps import Step, steps, steps_along, steps_from_above

_LINKS_IN_SINGLE_STEPS = 20_000  # a walk that meets no more is over before all plain places could be found
_NEVER = sys.maxsize  # the depth at which the walk left a place that it has not left


def walk(graph: Graph, question: Question) -> Answer:
    return _Walk(graph, question).run()


def _pairs(numbers: Numbers, parents: Numbers, chosen: Mask) -> Iterable[tuple[int, int]]:
    return zip(numbers[chosen].tolist(), parents[chosen].tolist(), strict=True)


class _Walk:
    def __init__(self, graph: Graph, question: Question) -> None:
        self._graph, self._question, self._downstream = graph, question, question.downstream
        self._places, self._links = graph.places, graph.columns.direction(question.downstream)
        self._hops = Records(len(Hops._fields))
        # By effect and depth: each waiting place, with the place that its hops will hang from.
        self._waiting: dict[tuple[int, int], Records] = defaultdict(lambda: Records(2))
        self._effect, self._depth = 0, 0  # of the places that are being left
        self._left_at: dict[int, int] = {}
        self._table_left_at: dict[str, int] = {}
        self._at_limit: list[int] = []
        self._links_met = 0  # counted until the walk goes over to bulk

    @cached_property
    def _plain(self) -> PlainPlaces:
        return PlainPlaces(self._graph, self._downstream)

    @cached_property
    def _kind_effects(self) -> Numbers:
        return np.array([kind.effect for kind in self._graph.columns.kinds], np.int64)

    @property
    def _is_in_bulk(self) -> bool:
        return self._links_met >= _LINKS_IN_SINGLE_STEPS

    def run(self) -> Answer:
        question, tables = self._question, self._graph.tables
        for leaf in tables[question.table].fields.leaves(question.field or ""):
            self._queue(Effect.VALUE, 0, question.table, leaf)
        if not question.field:
            self._queue(Effect.INDIRECT, 0, question.table, None)
        while self._waiting:
            turn = self._effect, self._depth = min(self._waiting)
            self._leave_all(*self._waiting.pop(turn).columns())
        readers = [(name, job) for name in self._table_left_at for job in tables[name].readers if self._downstream]
        truncated = any(self._leads_on(place) for place in self._at_limit if place not in self._left_at)
        kinds = self._graph.columns.kinds.in_order
        return Answer(question, Hops(*self._hops.columns()), self._places, kinds, readers, truncated)

    def _queue(self, effect: int, depth: int, table: str, field: str | None, parent: int | None = None) -> int:
        place = self._places.number(table, field)
        self._waiting[effect, depth].add([place, place if parent is None else parent])
        return place

    def _hop(self, parent: int, near_field: str | None, far_table: str, far_field: str | None, kind: Kind) -> None:
        effect, depth = max(self._effect, kind.effect), self._depth + 1
        far = self._queue(effect, depth, far_table, far_field)
        self._hops.add([parent, self._places.fields[near_field], far, self._graph.columns.kinds[kind], effect, depth])

    def _leave_all(self, places: Numbers, parents: Numbers) -> None:
        order = first_positions(places)
        if self._depth == self._question.depth:
            self._at_limit += places[order].tolist()
            return
        order = order[self._are_due(places[order])]
        order = order[np.argsort(table_of(places[order]), kind="stable")]
        places, parents = places[order], parents[order]
        self._left_at.update(zip(places.tolist(), repeat(self._depth)))
        # Rows go last, so that they add only the tables that nothing else has led to.
        are_rows = field_of(places) == ROWS_FIELD
        rows_last = np.concatenate([parents[~are_rows], parents[are_rows]])
        for parent in rows_last[first_positions(table_of(rows_last))].tolist():
            self._leave_table(parent)
        in_bulk = np.zeros(len(places), bool)
        if self._is_in_bulk:
            in_bulk = self._plain.are_plain(places)
            self._leave_plain(places[in_bulk], parents[in_bulk])
        for place, parent in _pairs(places, parents, ~in_bulk):
            self._leave_one(place, parent)
        for parent in parents[are_rows].tolist():
            self._follow_rows(parent)

    def _are_due(self, places: Numbers) -> Mask:
        left_at = np.fromiter(map(self._left_at.get, places.tolist(), repeat(_NEVER)), np.int64, len(places))
        return left_at > self._nearest_due(self._depth)

    def _nearest_due(self, depth: int) -> int:
        """What was left beyond this depth is left again: under a limit, a weaker but shorter path reaches further."""
        return _NEVER - 1 if self._question.depth is None else depth

    def _is_due(self, table: str, depth: int) -> bool:
        return self._table_left_at.get(table, _NEVER) > self._nearest_due(depth)

    def _table(self, place: int) -> Table:
        return self._graph.tables[self._places.tables.in_order[table_of(place)]]

    def _leave_plain(self, places: Numbers, parents: Numbers) -> None:
        owners, numbers = self._links.by_near_place.of_each(places)
        end_wide = self._plain.are_wide(self._links.far[numbers])
        self._hop_along(numbers[~end_wide], parents[owners[~end_wide]])
        for number, parent in _pairs(numbers, parents[owners], end_wide):
            link = self._graph.columns.named(number)
            leaf = link.source_field if self._downstream else link.target_field
            self._take(steps_along(link, self._graph, self._table(parent), leaf, "", self._downstream), parent)
        for place, parent in _pairs(places, parents, self._plain.are_covered(places)):
            name, leaf = self._places.end(place)
            self._take(steps_from_above(self._graph, self._graph.tables[name], leaf, self._downstream), parent)

    def _hop_along(self, numbers: Numbers, parents: Numbers) -> None:
        """`_hop` for many links at once."""
        far, kinds, depth = self._links.far[numbers], self._links.kinds[numbers], self._depth + 1
        effects = np.maximum(self._kind_effects[kinds], self._effect)
        self._hops.add_columns(parents, field_of(self._links.near[numbers]), far, kinds, effects, depth)
        for effect in np.flatnonzero(np.bincount(effects)).tolist():
            reached = far[effects == effect]
            self._waiting[effect, depth].add_columns(reached, reached)

    def _leave_one(self, place: int, parent: int) -> None:
        table, leaf = self._table(place), self._places.end(place)[1]
        if leaf == ANY_COLUMN:
            for each in (*table.fields.leaves(""), None):
                self._queue(self._effect, self._depth, table.name, each, place)
        else:
            self._take(steps(self._graph, table, leaf, self._downstream), parent)

    def _take(self, found: Iterable[Step], parent: int) -> None:
        for link, near, far_table, far_field in found:
            self._hop(parent, near, far_table, far_field, link.kind)

    def _far_table(self, link: Link) -> str:
        return link.target_table if self._downstream else link.source_table

    def _leave_table(self, parent: int) -> None:
        """The hops that are the same from every field of a table."""
        table = self._table(parent)
        if not self._is_due(table.name, self._depth):
            return
        self._table_left_at[table.name] = self._depth
        if not self._is_in_bulk:
            self._links_met += len(table.side(self._downstream).column_numbers())
        if not self._downstream and field_of(parent) != ANY_FIELD:
            self._queue(max(self._effect, Effect.INDIRECT), self._depth, table.name, None)
        for link in table.side(self._downstream).table_level:
            self._hop(parent, ANY_COLUMN, self._far_table(link), ANY_COLUMN, link.kind)

    def _follow_rows(self, parent: int) -> None:
        """Which rows a table has decides the rows of each table that is made from it."""
        table = self._table(parent)
        for link in table.leaving.rows if self._downstream else self._unexplained_rows(table, parent):
            self._hop(parent, None, self._far_table(link), None, link.kind)

    def _unexplained_rows(self, table: Table, parent: int) -> list[Link]:
        """Upstream, a table's rows are followed anyway once one of its fields is reached."""
        links = [link for link in table.entering.rows if self._is_due(link.source_table, self._depth + 1)]
        if not links:
            return []
        numbers = table.entering.column_numbers()
        if field_of(parent) != ANY_FIELD:
            numbers = numbers[self._links.near[numbers] == place_of(table.number, ROWS_FIELD)]
        led_to = set(table_of(self._links.far[numbers]).tolist())
        return [link for link in links if self._places.tables[link.source_table] not in led_to]

    def _leads_on(self, place: int) -> bool:
        table, leaf = self._table(place), self._places.end(place)[1]
        side = table.side(self._downstream)
        if side.table_level or (side.rows and not (leaf and self._downstream)):
            return True
        return bool(side.own_fields() if leaf == ANY_COLUMN else steps(self._graph, table, leaf, self._downstream))
