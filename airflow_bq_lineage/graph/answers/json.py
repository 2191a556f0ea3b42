"""An answer as one JSON object, with a hop on each line."""

from collections.abc import Iterator

import msgspec
import numpy as np

from airflow_bq_lineage.graph.answer import Answer
from airflow_bq_lineage.graph.answers.blocks import Part, block, blocks
from airflow_bq_lineage.graph.arrays import Numbers
from airflow_bq_lineage.graph.links import Effect, JobRun, Kind
from airflow_bq_lineage.graph.places import Places, field_of, table_of


def as_json(answer: Answer) -> Iterator[bytes]:
    question, hops = answer.question, answer.hops
    summary = {
        "direction": "downstream" if question.downstream else "upstream",
        "table": question.table,
        "field": question.field,
        "truncated": answer.truncated,
        "readers": [{"table": table, "job": _job(job)} for table, job in answer.readers],
        "problems": [{"job": _job(job), **problem.to_dict()} for job in answer.jobs() for problem in job.problems],
    }
    yield block("{", *(f'  "{key}": {_encode(value)},' for key, value in summary.items()), '  "hops": [')

    def facts(number: int) -> str:
        kind, effect = divmod(number, len(Effect))
        return _encode(_facts(answer.kinds[kind], Effect(effect)))[1:]

    sources, targets = answer.sources_and_targets()
    yield from blocks(
        Part(hops.depth, lambda depth: f'    {{"depth":{depth},'),
        *_end("source", sources, answer.places),
        *_end("target", targets, answer.places),
        Part(hops.kind * len(Effect) + hops.effect, facts),
        Part(np.arange(answer.hop_count)[::-1].clip(max=1), lambda more: ",\n" if more else "\n"),
    )
    yield block("  ]", "}")


def _end(side: str, ends: Numbers, places: Places) -> tuple[Part, Part]:
    return (
        Part(table_of(ends), lambda table: f'"{side}_table":{_encode(places.tables.in_order[table])},'),
        Part(field_of(ends), lambda field: f'"{side}_field":{_encode(places.fields.in_order[field] or None)},'),
    )


def _facts(kind: Kind, effect: Effect) -> dict[str, object]:
    return {
        "effect": effect.label,
        "masked": effect is Effect.MASKED_VALUE,
        "type": kind.type,
        "subtype": kind.subtype,
        "masking": kind.masking,
        "certain": kind.certain,
        "job": _job(kind.job),
    }


def _job(job: JobRun) -> dict[str, str]:
    return {"namespace": job.namespace, "name": job.name}


def _encode(value: object) -> str:
    return msgspec.json.encode(value).decode()
