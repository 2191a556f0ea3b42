"""An answer as trees of hops, one section for each kind of effect."""

from collections.abc import Iterator

import numpy as np

from airflow_bq_lineage.graph.answer import Answer
from airflow_bq_lineage.graph.answers.blocks import Part, block, blocks
from airflow_bq_lineage.graph.answers.forest import Trees, forest, indent_text
from airflow_bq_lineage.graph.answers.words import describe, place_name
from airflow_bq_lineage.graph.arrays import Numbers
from airflow_bq_lineage.graph.links import Effect
from airflow_bq_lineage.graph.places import ANY_FIELD, field_of, table_of
from airflow_bq_lineage.model.display import printable

_HEADINGS = {  # upstream, downstream
    Effect.VALUE.label: ("Its value comes from", "Its value flows to"),
    Effect.INDIRECT.label: (
        "Which rows it has, or which value is picked, is decided by",
        "It decides which rows, or which value is picked, in",
    ),
    Effect.TABLE_LEVEL.label: (
        "Known only at table level: any column here may feed it",
        "Known only at table level: any column here may be affected",
    ),
}


def as_text(answer: Answer) -> Iterator[bytes]:
    question, hops = answer.question, answer.hops
    direction = "Downstream" if question.downstream else "Upstream"
    yield block(printable(f"{direction} of {question.table}{f':{question.field}' if question.field else ''}"))
    for label, headings in _HEADINGS.items():
        section = np.flatnonzero(np.array([effect.label == label for effect in Effect])[hops.effect])
        if len(section):
            yield block("", headings[question.downstream])
            for trees in forest(hops.parent[section], hops.far[section]):
                yield from _drawn(answer, section[trees.hops], trees)
    yield block(*_closing_lines(answer))


def _closing_lines(answer: Answer) -> Iterator[str]:
    question = answer.question
    if answer.readers:
        yield from ("", "Also read by jobs that make no table from it")
        yield from (printable(f"  {table}  by {job.name}") for table, job in answer.readers)
    if not answer.hop_count and not answer.readers:
        yield from ("", f"Nothing: no job in these events {'reads' if question.downstream else 'writes'} it.")
    if problems := [(job, problem) for job in answer.jobs() for problem in job.problems]:
        yield from ("", "These jobs reported problems, so hops may be missing")
        yield from (printable(f"  {job.name}: {problem.message}") for job, problem in problems)
    if answer.truncated:
        yield from ("", f"There is more beyond depth {question.depth}.")


def _drawn(answer: Answer, numbers: Numbers, trees: Trees) -> Iterator[bytes]:
    hops, places, kinds = answer.hops, answer.places, answer.kinds
    tables, fields = places.tables.in_order, places.fields.in_order
    parent, far, near_field = hops.parent[numbers], hops.far[numbers], hops.near_field[numbers]
    far_field = field_of(far)

    def root(place_or_none: int) -> str:
        return f"  {place_name(*places.end(place_or_none - 1))}\n" if place_or_none else ""

    def far_table(number: int) -> str:
        table, field = divmod(number, 3)
        return printable(f"{tables[table]}:") if field > ANY_FIELD else place_name(tables[table], fields[field])

    def ending(number: int) -> str:
        field, goes_on_elsewhere = divmod(number, 2)
        through = f"  ({'from' if answer.question.downstream else 'for'} {printable(fields[field] or 'its rows')})"
        return f"{'' if field == ANY_FIELD else through}{'  (continued elsewhere)' if goes_on_elsewhere else ''}\n"

    return blocks(
        Part((parent + 1) * trees.starts_tree, root),
        Part(trees.indents, lambda indent: f"  {indent_text(indent)}"),
        Part(table_of(far) * 3 + far_field.clip(max=2), far_table),
        Part(far_field, lambda field: printable(fields[field] or "")),
        Part(hops.kind[numbers], lambda kind: printable(f"  [{describe(kinds[kind])}]  by {kinds[kind].job.name}")),
        Part(np.where(near_field == field_of(parent), ANY_FIELD, near_field) * 2 + trees.goes_on_elsewhere, ending),
    )
