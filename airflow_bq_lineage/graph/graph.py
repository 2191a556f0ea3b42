"""Tables and the links between them. A table's links become objects only if a question needs them as such."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

from airflow_bq_lineage.graph.arrays import Numbers
from airflow_bq_lineage.graph.column_links import ColumnLinks
from airflow_bq_lineage.graph.fields import FieldTree, fold
from airflow_bq_lineage.graph.links import JobRun, Link
from airflow_bq_lineage.graph.places import field_of, place_of

SchemaReader = Callable[[], Mapping[str, str]]  # gives each path's type


class Side:
    """The links that leave a table, or those that enter it."""

    def __init__(self, links: ColumnLinks, table: int, downstream: bool) -> None:
        self._links, self._table, self._downstream = links, table, downstream
        self.rows: list[Link] = []
        self.table_level: list[Link] = []

    def column_numbers(self) -> Numbers:
        return self._links.direction(self._downstream).at_table(self._table)

    def own_fields(self) -> list[str | None]:
        """This table's end of each column link."""
        near, names = self._links.direction(self._downstream).near, self._links.places.fields.in_order
        return [names[field] for field in field_of(near[self.column_numbers()]).tolist()]

    def links_at(self, end: str | None) -> Iterator[Link]:
        """The column links with this end here: a folded path, or None for the rows."""
        return map(self._links.named, self._numbers_by_end.get(end, ()))

    @cached_property
    def _numbers_by_end(self) -> Mapping[str | None, list[int]]:
        fields = self.own_fields()
        ends = {field: field and fold(field) for field in set(fields)}
        index: dict[str | None, list[int]] = defaultdict(list)
        for field, number in zip(fields, self.column_numbers().tolist(), strict=True):
            index[ends[field]].append(number)
        return index


class Table:
    def __init__(self, name: str, links: ColumnLinks) -> None:
        self.name, self.number = name, links.places.tables[name]
        self.leaving, self.entering = Side(links, self.number, True), Side(links, self.number, False)
        self.schemas: list[SchemaReader] = []  # the most trusted first
        self.readers: list[JobRun] = []  # the jobs that read it and make no table from it

    @cached_property
    def types(self) -> dict[str, str]:
        """The type of each path that a schema lists, in the schema's order. It is empty where it is unknown."""
        types: dict[str, str] = {}
        for read in self.schemas:
            listed = read()
            types |= {path: type_ for path, type_ in listed.items() if not types.get(path)} if types else listed
        return types

    @cached_property
    def fields(self) -> FieldTree:
        paths = dict.fromkeys([*self.types, *self.entering.own_fields(), *self.leaving.own_fields()])
        return FieldTree(filter(None, paths))

    def side(self, downstream: bool) -> Side:
        return self.leaving if downstream else self.entering


class _Tables(dict[str, Table]):
    """Looking a table up adds it."""

    def __init__(self, links: ColumnLinks) -> None:
        self._links = links

    def __missing__(self, name: str) -> Table:
        table = self[name] = Table(name, self._links)
        return table


class Graph:
    """Add every link before the first question: the indexes are built once."""

    def __init__(self) -> None:
        self.columns = ColumnLinks()
        self.places = self.columns.places
        self.tables = _Tables(self.columns)
        self.jobs: list[JobRun] = []

    def as_numbers(self, link: Link) -> list[int]:
        """A column link as a row of `ColumnLinks.records`."""
        source = place_of(self.tables[link.source_table].number, self.places.fields[link.source_field])
        target = place_of(self.tables[link.target_table].number, self.places.fields[link.target_field])
        return [source, target, self.columns.kinds[link.kind]]

    def add_column_link(self, link: Link) -> None:
        self.columns.records.add(self.as_numbers(link))

    def add_rows_link(self, link: Link) -> None:
        self.tables[link.source_table].leaving.rows.append(link)
        self.tables[link.target_table].entering.rows.append(link)

    def add_table_level_link(self, link: Link) -> None:
        self.tables[link.source_table].leaving.table_level.append(link)
        self.tables[link.target_table].entering.table_level.append(link)
