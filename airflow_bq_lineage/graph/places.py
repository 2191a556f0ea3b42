"""A place is a table and a field, as one number. Any pair has one, named by an event or not."""

from typing import TypeVar

from airflow_bq_lineage.graph.arrays import Numbering, Numbers

ANY_COLUMN = ""  # the field at the far end of a table-level hop
ROWS_FIELD, ANY_FIELD = 0, 1  # the numbers of None, which is a table's rows, and of ANY_COLUMN

End = tuple[str, str | None]  # a table and a field, by name

_FIELDS_PER_TABLE = 1_000_000_007  # not a power of two, which would make places collide in a dict
_Number = TypeVar("_Number", int, Numbers)


def place_of(table: _Number, field: _Number | int) -> _Number:
    return table * _FIELDS_PER_TABLE + field


def table_of(place: _Number) -> _Number:
    return place // _FIELDS_PER_TABLE


def field_of(place: _Number) -> _Number:
    return place - table_of(place) * _FIELDS_PER_TABLE  # NumPy's `%` is slower


class Places:
    def __init__(self) -> None:
        self.tables: Numbering[str] = Numbering()
        self.fields: Numbering[str | None] = Numbering()
        self.fields.in_order += [None, ANY_COLUMN]
        self.fields.update({None: ROWS_FIELD, ANY_COLUMN: ANY_FIELD})

    def number(self, table: str, field: str | None) -> int:
        return place_of(self.tables[table], self.fields[field])

    def end(self, place: int) -> End:
        table, field = divmod(place, _FIELDS_PER_TABLE)
        return self.tables.in_order[table], self.fields.in_order[field]
