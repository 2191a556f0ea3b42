"""The words for places and hops that all forms share."""

from airflow_bq_lineage.graph.links import ROWS, TABLE_LEVEL, Kind
from airflow_bq_lineage.graph.places import ANY_COLUMN
from airflow_bq_lineage.model.display import printable


def place_name(table: str, field: str | None) -> str:
    if field:
        return printable(f"{table}:{field}")
    return printable(f"any column of {table}" if field == ANY_COLUMN else f"rows of {table}")


def describe(kind: Kind) -> str:
    """Such as `aggregation, masked`."""
    if kind.type == TABLE_LEVEL:
        return "table-level"
    name = "its rows" if kind.subtype == ROWS else (kind.subtype or kind.type).lower().replace("_", " ")
    return name + (", masked" if kind.masking else "") + ("" if kind.certain else ", uncertain")
