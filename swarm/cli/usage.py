"""`swarm usage`."""

from typing import Annotated, Any

import typer

from swarm.cli.common import call, say_json, say_table
from swarm.cli.options import AsJson


def usage(
    days: Annotated[int, typer.Option(min=1, help="How many UTC days, up to today.")] = 30, as_json: AsJson = False
) -> None:
    """Show iterations, tokens, cache share and cost by day, agent and source. Each schedule is a source."""
    rows = [
        row | {"cache_share": row["cached_tokens"] / (row["input_tokens"] or 1)} for row in call("usage", days=days)
    ]
    if as_json:
        say_json(rows)
        return
    say_table(("DAY", "AGENT", "SOURCE", "ITERATIONS", "INPUT", "CACHED", "OUTPUT", "COST"), map(_cells, rows))


def _cells(row: dict[str, Any]) -> list[object]:
    plain = [row[name] for name in ("day", "agent", "source", "iterations", "input_tokens")]
    return [*plain, f"{row['cache_share']:.0%}", row["output_tokens"], row["cost"] and f"{row['cost']:.4f}"]
