"""An answer as a Mermaid flowchart: a box for each table, and in it a node for each field."""

import re
from collections.abc import Iterator

import numpy as np

from airflow_bq_lineage.graph.answer import Answer
from airflow_bq_lineage.graph.answers.blocks import Part, block, blocks
from airflow_bq_lineage.graph.answers.words import describe
from airflow_bq_lineage.graph.arrays import Numbers, distinct
from airflow_bq_lineage.graph.links import Effect, Kind
from airflow_bq_lineage.graph.places import ANY_COLUMN, ANY_FIELD, Places, field_of, table_of
from airflow_bq_lineage.model.display import printable

_ARROWS = {Effect.VALUE: "-->", Effect.MASKED_VALUE: "--o", Effect.INDIRECT: "-.->", Effect.TABLE_LEVEL: "==>"}
_NOT_PLAIN = re.compile(r"[^\w .,-]")


def as_mermaid(answer: Answer) -> Iterator[bytes]:
    question, places = answer.question, answer.places
    sources, targets = answer.sources_and_targets()
    yield block("flowchart LR")
    yield from blocks(
        Part(table_of(sources), lambda table: f"  t{table}"),
        Part(field_of(sources), lambda field: f"f{field} "),
        Part(answer.hops.kind, lambda kind: _arrow(answer.kinds[kind])),
        Part(table_of(targets), lambda table: f" t{table}"),
        Part(field_of(targets), lambda field: f"f{field}\n"),
    )
    others = [] if answer.hop_count else [places.number(question.table, question.field or ANY_COLUMN)]
    for number, (table, job) in enumerate(answer.readers):
        others.append(places.number(table, ANY_COLUMN))
        yield block(f'  t{places.tables[table]}f{ANY_FIELD} ==>|"read by"| r{number}(["{_escape(job.name)}"])')
    yield from _boxes(distinct(np.concatenate([sources, targets, np.array(others, np.int64)])), places)
    if answer.truncated:
        yield block(f"  %% There is more beyond depth {question.depth}.")


def _arrow(kind: Kind) -> str:
    return f'{_ARROWS[kind.effect]}|"{_escape(kind.job.name)}<br>{_escape(describe(kind))}"|'


def _boxes(nodes: Numbers, places: Places) -> Iterator[bytes]:
    def opening(number: int) -> str:
        table, is_first = divmod(number, 2)
        box = f'  subgraph t{table}["{_escape(places.tables.in_order[table])}"]\n' if is_first else ""
        return f"{box}    t{table}"

    def closing(number: int) -> str:
        field, is_last = divmod(number, 2)
        name = places.fields.in_order[field]
        shape = f'["{_escape(name)}"]' if name else f'(["{"any column" if name == ANY_COLUMN else "its rows"}"])'
        return f"f{field}{shape}\n" + ("  end\n" if is_last else "")

    tables = table_of(nodes)
    return blocks(
        Part(tables * 2 + (np.diff(tables, prepend=-1) != 0), opening),
        Part(field_of(nodes) * 2 + (np.diff(tables, append=-1) != 0), closing),
    )


def _escape(text: str) -> str:
    """Mermaid's entity codes keep a name from ending its label, or from being read as HTML or Markdown."""
    return _NOT_PLAIN.sub(lambda match: f"#{ord(match[0])};", printable(text))
