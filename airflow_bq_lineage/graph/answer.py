"""A question about a table or a field, and the hops that answer it."""

from dataclasses import dataclass
from typing import NamedTuple

from airflow_bq_lineage.graph.arrays import Numbers, distinct
from airflow_bq_lineage.graph.links import JobRun, Kind
from airflow_bq_lineage.graph.places import Places, place_of, table_of


@dataclass(frozen=True, slots=True)
class Question:
    table: str
    field: str | None  # None for the whole table
    downstream: bool
    depth: int | None = None


class Hops(NamedTuple):
    """An array for each part of a hop. Hops on one path are in order."""

    parent: Numbers  # the place that it hangs from in a tree of hops
    near_field: Numbers  # of the parent's table; more exact than the parent's own field where that is wide
    far: Numbers
    kind: Numbers
    effect: Numbers  # of the whole path from the start
    depth: Numbers


@dataclass(frozen=True, slots=True)
class Answer:
    question: Question
    hops: Hops
    places: Places
    kinds: list[Kind]
    readers: list[tuple[str, JobRun]]  # jobs that make no table from what they read
    truncated: bool  # there is more beyond the depth that was asked for

    @property
    def hop_count(self) -> int:
        return len(self.hops.far)

    def sources_and_targets(self) -> tuple[Numbers, Numbers]:
        near = place_of(table_of(self.hops.parent), self.hops.near_field)
        return (near, self.hops.far) if self.question.downstream else (self.hops.far, near)

    def jobs(self) -> list[JobRun]:
        taken = distinct(self.hops.kind)
        return list(dict.fromkeys(self.kinds[kind].job for kind in taken.tolist()))
