"""`swarm schedule`."""

import time
from itertools import islice
from typing import Annotated

import typer

from swarm.cli.common import call, configured_zone, note, say, say_json, say_table
from swarm.cli.options import AsJson, group
from swarm.config.home import Home
from swarm.core.errors import Refused
from swarm.core.text import Json
from swarm.core.timetable import Cron, in_words, iso, parse_cron, parse_instant, parse_zone, slots

ScheduleName = Annotated[str, typer.Argument(help="A name that `swarm schedule list` shows.")]

schedule = group("List, run, pause and resume schedules and heartbeats.")


@schedule.command("list")
def list_all(as_json: AsJson = False) -> None:
    """List schedules, heartbeats and the jobs that agents have set."""
    _say_schedules(call("schedule.list"), as_json)


@schedule.command("next")
def next_slots(
    expression: Annotated[str, typer.Argument(metavar="EXPR", help="Five cron fields, or @daily and its kin.")],
    timezone: Annotated[str | None, typer.Option(help="An IANA time zone. By default the configured one.")] = None,
    after: Annotated[str | None, typer.Option(help="An ISO time. By default now.")] = None,
    count: Annotated[int, typer.Option(min=1, max=1_000_000, help="How many times to print.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Print the coming fire times of a cron expression. This needs no configuration."""
    try:
        zone = configured_zone() if timezone is None else parse_zone(timezone)
        timetable = Cron(parse_cron(expression), zone)
        start = time.time() if after is None else parse_instant(after, zone)
        times = [iso(slot, zone) for slot in islice(slots(timetable, start), count)]
    except (ValueError, OverflowError) as error:
        raise Refused(f"{error}.") from None
    if not times:
        raise Refused(f"{expression!r} can never fire: the clocks skip every time that fits it.")
    if as_json:
        say_json(times)
    else:
        say("\n".join(times))


@schedule.command()
def run(name: ScheduleName, as_json: AsJson = False) -> None:
    """Start a run now, even if the schedule is paused, and print its id. The timetable stays as it is."""
    answer = call("schedule.run", name=name)
    if not answer["daemon"]:
        note(f"warning: no daemon is running on {Home().path}. The task is stored, and runs when one starts.")
    if as_json:
        say_json({"id": answer["id"]})
    else:
        say(answer["id"])


@schedule.command()
def pause(name: ScheduleName, as_json: AsJson = False) -> None:
    """Stop a schedule from firing. Runs under way go on."""
    _say_schedules(call("schedule.pause", name=name), as_json)


@schedule.command()
def resume(name: ScheduleName, as_json: AsJson = False) -> None:
    """Let a schedule fire again from its next slot, and end any back-off."""
    _say_schedules(call("schedule.resume", name=name), as_json)


@schedule.command()
def cancel(name: ScheduleName) -> None:
    """End a reminder or job that an agent has set. Runs under way go on."""
    note(f"{call('schedule.cancel', name=name)} will not run again.")


@schedule.command()
def history(
    name: Annotated[str | None, typer.Argument(help="One schedule. By default all.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many ticks.")] = 50,
    as_json: AsJson = False,
) -> None:
    """Show what became of each slot, newest first."""
    ticks = call("schedule.history", name=name, limit=limit)
    columns = ("slot", "schedule", "status", "run", "reason")
    if as_json:
        say_json(ticks)
    else:
        say_table([column.upper() for column in columns], ([tick[column] for column in columns] for tick in ticks))


def _say_schedules(found: Json | list[Json], as_json: bool) -> None:
    if as_json:
        say_json(found)
    else:
        rows = found if isinstance(found, list) else [found]
        cells = ((row["name"], row["agent"], in_words(row["when"]), row["next"], _state(row)) for row in rows)
        say_table(("NAME", "AGENT", "WHEN", "NEXT", "STATE"), cells)


def _state(row: Json) -> str:
    if row["paused"]:
        return f"paused: {row['reason']}"
    if run := row.get("blocked_by"):
        return f"blocked: the agent of run {run} is gone"
    if row["failures"]:
        return ", ".join(filter(None, [f"failing: {row['failures']} in a row", row.get("held")]))
    if row.get("held"):
        return str(row["held"])
    return "active" if row["next"] else "over"
