"""The walk and the text form work on whole arrays. On random graphs they must agree with one step at a time."""

import random

import numpy as np
import pytest

from airflow_bq_lineage.graph import walk
from airflow_bq_lineage.graph.answers.forest import forest, indent_text
from tests.graph.events import hops, run

FIELDS = ["a", "b", "c", "d", "s.x", "s.y", "s.n.z"] * 3 + ["A", "s", "S.x", "s.n", "s.*", "*"]
WAYS = ["", "", "", "TRANSFORMATION", "TRANSFORMATION masked", "CONDITIONAL", "-a"]
TABLES = ["t", "u", "v", "w", "x", "y"]


def random_events(chance):
    def edge(target):
        source = f"{chance.choice(TABLES)}:{chance.choice(FIELDS)}"
        if chance.random() < 0.1:
            return f"{source} -> {target} FILTER"
        return f"{source} -> {target}:{chance.choice(FIELDS)} {chance.choice(WAYS)}"

    events = [run(f"make_{table}", *(edge(table) for _ in range(chance.randint(1, 8)))) for table in TABLES]
    return [*events, run("opaque", table_level=[chance.sample(TABLES, 2)])] if chance.random() < 0.3 else events


@pytest.mark.parametrize("seed", range(60))
def test_links_between_plain_leaves_give_the_hops_that_single_steps_give(ask, monkeypatch, seed):
    chance = random.Random(seed)
    events = random_events(chance)
    depth = chance.choice([(), (), ("--depth", 2)])
    questions = [(command, table) for command in ("trace", "impact") for table in chance.sample(TABLES, 2)]
    step_by_step = [hops(ask(*question, events, *depth)) for question in questions]
    monkeypatch.setattr(walk, "_LINKS_IN_SINGLE_STEPS", chance.choice([0, 0, 10]))
    assert any(step_by_step)
    assert step_by_step == [hops(ask(*question, events, *depth)) for question in questions]


def drawn_by_recursion(parents, far):
    opener = {}
    for hop, (parent, place) in enumerate(zip(parents, far, strict=True)):
        opener.setdefault(parent, None)
        opener.setdefault(place, hop)

    def branch(place, indent):
        own = [hop for hop, parent in enumerate(parents) if parent == place]
        for hop in own:
            is_last, opens = hop == own[-1], opener[far[hop]] == hop
            yield hop, indent + ("└─ " if is_last else "├─ "), far[hop] in parents and not opens
            if opens:
                yield from branch(far[hop], indent + ("   " if is_last else "│  "))

    roots = [place for place, hop in opener.items() if hop is None]
    return [(number == 0, *line) for root in roots for number, line in enumerate(branch(root, ""))]


@pytest.mark.parametrize("seed", range(40))
def test_trees_are_laid_out_as_recursion_would_lay_them_out(seed):
    chance = random.Random(seed)
    parents, far = ([chance.randrange(25) for _ in range(seed + 1)] for _ in range(2))
    lines = [
        (starts_tree, hop, indent_text(indent), goes_on_elsewhere)
        for trees in forest(np.array(parents), np.array(far))
        for hop, starts_tree, goes_on_elsewhere, indent in zip(*(array.tolist() for array in trees), strict=True)
    ]
    assert lines == drawn_by_recursion(parents, far)
