"""`trace` and `impact`: the same walk, in opposite directions."""

import click

from airflow_bq_lineage.cli.graph_options import GraphCommand, graph_options, load_graph
from airflow_bq_lineage.graph.answer import Question
from airflow_bq_lineage.graph.answers.json import as_json
from airflow_bq_lineage.graph.answers.mermaid import as_mermaid
from airflow_bq_lineage.graph.answers.text import as_text
from airflow_bq_lineage.graph.lookup import find
from airflow_bq_lineage.graph.walk import walk
from airflow_bq_lineage.model.collector import collector_paused, keep_until_exit

_FORMATS = {"text": as_text, "json": as_json, "mermaid": as_mermaid}
_EXAMPLES = """\b
Examples:
  bq-lineage {0} shop.sales.orders:customer.name --events events.jsonl
  bq-lineage {0} sales.orders --marquez http://localhost:5000 --depth 2
"""


def _command(name: str, downstream: bool, help_: str) -> click.Command:
    @click.command(name, cls=GraphCommand, help=help_, epilog=_EXAMPLES.format(name))
    @click.argument("start", metavar="TABLE[:FIELD]")
    @graph_options
    @click.option("--depth", type=click.IntRange(min=1), metavar="N", help="Stop after N hops.  [default: no limit]")
    @click.option("--format", "format_", type=click.Choice(list(_FORMATS)), default="text", show_default=True)
    def command(start: str, events: tuple[str, ...], marquez: str | None, depth: int | None, format_: str) -> None:
        with collector_paused():
            graph = load_graph(events, marquez)
            table, field, warning = find(graph, start)
            if warning:
                click.echo(f"Warning: {warning}", err=True)
            answer = walk(graph, Question(table, field, downstream, depth))
            for block in _FORMATS[format_](answer):
                click.echo(block, nl=False)  # as UTF-8, whatever the console's code page
            keep_until_exit(graph, answer)

    return command


trace = _command("trace", False, "Show where a table or a field comes from, hop by hop.")
impact = _command("impact", True, "Show what a change to a table or a field would reach, hop by hop.")
