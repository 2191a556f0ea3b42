"""The column links of all runs, from `columnLineage` and from our own facet."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import chain, count

import numpy as np
from msgspec import Raw

from airflow_bq_lineage.graph.arrays import Groups, Mask, Numbers, Records, among, distinct
from airflow_bq_lineage.graph.events import wire
from airflow_bq_lineage.graph.graph import Graph
from airflow_bq_lineage.graph.links import JobRun, Kind, Link
from airflow_bq_lineage.graph.places import ANY_FIELD, place_of
from airflow_bq_lineage.model.lineage import DIRECT, INDIRECT
from airflow_bq_lineage.openlineage.names import dataset_name

_Way = tuple[str, str | None, bool]  # a kind's type, subtype and masking


class ColumnReader:
    """`read` only numbers what each input field says. `add_links` then makes the links of them all together."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._columns = graph, graph.columns
        self._input_fields = Records(4)  # each one's table pair, source field, target field and transformations
        self._pairs, self._next_pair = Records(2), count().__next__  # of a source table and a target table
        self._kinds, self._next_text = Records(2), count().__next__  # of each text of transformations, a row for each
        self._fields: dict[str | None, int] = defaultdict(count().__next__)
        self._full_names: dict[str | None, str] = {}
        self._ways: dict[tuple[bytes, str | None], list[_Way]] = {}
        self._own: dict[tuple[object, ...], list[int]] = {}

    def read(self, job: JobRun, details: wire.Details, target: str, lineage: Raw, origin: str) -> dict[str, None]:
        """Returns the tables that the links come from, which need not be among the event's inputs."""
        facet = wire.decode(lineage, wire.ColumnLineageFacet, origin, "a columnLineage facet")
        sources = self._read_standard(job, target, facet, origin) if facet else []
        self._full_names.update(details.shortened_fields.items())
        for link in _own_links(job, details, target):
            numbers = self._graph.as_numbers(link)
            self._own[self._identity(*numbers)] = numbers
            sources.append(link.source_table)
        return dict.fromkeys(sources)

    def _read_standard(self, job: JobRun, target: str, facet: wire.ColumnLineageFacet, origin: str) -> list[str]:
        pairs: dict[tuple[str, str], int] = defaultdict(self._next_pair)
        by_fallback: dict[str | None, dict[bytes, int]] = defaultdict(partial(defaultdict, self._next_text))
        fields = self._fields
        numbers: list[int] = []
        for name, output in chain((facet.fields or {}).items(), [(None, wire.OutputField(facet.dataset, INDIRECT))]):
            target_field, texts = fields[name], by_fallback[output.transformation_type]
            for source in output.input_fields or ():
                text = texts[b"" + source.transformations]  # twice as fast as `bytes()`
                numbers += (pairs[source.namespace, source.name], fields[source.field], target_field, text)
        self._input_fields.add(numbers)
        sources, tables = [dataset_name(*dataset) for dataset in pairs], self._graph.tables
        for name in sources:
            self._pairs.add([tables[name].number, tables[target].number])
        for fallback, texts in by_fallback.items():
            for transformations, text in texts.items():
                if (transformations, fallback) not in self._ways:
                    self._ways[transformations, fallback] = _ways(transformations, fallback, origin)
                for way in self._ways[transformations, fallback]:
                    self._kinds.add([text, self._columns.kinds[Kind(job, *way)]])
        return sources

    def add_links(self) -> None:
        pairs, source_fields, target_fields, texts = self._input_fields.columns()
        source_tables, target_tables = self._pairs.columns()
        kind_texts, kinds = self._kinds.columns()
        fields = np.array(
            [self._graph.places.fields[self._full_names.get(name, name)] for name in self._fields], np.int64
        )
        source_fields, target_fields = fields[source_fields], fields[target_fields]
        are_named = (source_fields != ANY_FIELD) & (target_fields != ANY_FIELD)
        rows, kind_rows = Groups(kind_texts).of_each(texts)
        sources = place_of(source_tables[pairs], source_fields)[rows]
        targets = place_of(target_tables[pairs], target_fields)[rows]
        kinds = kinds[kind_rows]
        kept = are_named[rows] & ~self._are_plainer_copies(sources, targets, kinds)
        self._columns.records.add_columns(sources[kept], targets[kept], kinds[kept])
        self._columns.records.add(list(chain.from_iterable(self._own.values())))

    def _are_plainer_copies(self, sources: Numbers, targets: Numbers, kinds: Numbers) -> Mask:
        """Our own links add what the standard facet has no words for, so they replace its copies of them."""
        own_sources, own_targets, _ = np.array(list(self._own.values()), np.int64).reshape(-1, 3).T
        found = among(sources, distinct(own_sources)) & among(targets, distinct(own_targets))
        links = zip(sources[found].tolist(), targets[found].tolist(), kinds[found].tolist(), strict=True)
        found[np.flatnonzero(found)] = [self._identity(*link) in self._own for link in links]
        return found

    def _identity(self, source: int, target: int, kind_number: int) -> tuple[object, ...]:
        kind = self._columns.kinds.in_order[kind_number]
        return source, target, kind.job, kind.type, kind.subtype


def _ways(transformations: bytes, fallback: str | None, origin: str) -> list[_Way]:
    """Older producers give no transformations, but at most one word for the whole output field."""
    listed = wire.decode(transformations, list[wire.Transformation], origin, "a list of transformations")
    if listed:
        ways = (
            (INDIRECT if step.type.upper() == INDIRECT else DIRECT, step.subtype, bool(step.masking)) for step in listed
        )
        return list(dict.fromkeys(ways))
    if fallback == INDIRECT:
        return [(INDIRECT, None, False)]
    return [(DIRECT, fallback if fallback == "IDENTITY" else None, fallback == "MASKED")]


def _own_links(job: JobRun, details: wire.Details, target: str) -> Iterator[Link]:
    for edge in (*details.star_edges, *details.uncertain_edges):
        if edge.target_table == target:
            excluded = tuple(name.lower() for name in edge.excluded)
            kind = Kind(job, edge.type, edge.subtype, edge.masking, edge.certain, excluded)
            yield Link(edge.source_table, edge.source_field, target, edge.target_field, kind)
