"""What commands share: reaching the daemon, reading a task, and printing."""

import asyncio
import json
import sys
import time
from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache
from pathlib import Path
from typing import Any

from swarm.client import Client
from swarm.config.home import find_config
from swarm.core.errors import Refused, SwarmError
from swarm.core.text import Json, counted, encoding_of, harmless

EXIT_CODES = {"completed": 0, "failed": 1, "exhausted": 3, "cancelled": 4}
TIMED_OUT = 5
_LARGEST_PROMPT = 1024 * 1024
_BY_CONFIG = ("submit", "daemon.reload")  # whoever asks for these expects the file at hand to apply


def call(op: str, *, bus: str | None = None, **fields: Any) -> Any:
    """Ask the daemon, through `bus` if that is given, or the store if the daemon is down."""

    async def ask() -> Any:
        async with Client(bus=bus) as client:
            if op in _BY_CONFIG and not bus:
                await warn_of_other_config(client)
            return await client.call(op, **fields)

    return asyncio.run(ask())


async def warn_of_other_config(client: Client) -> None:
    """Commands find the daemon by the state folder, so in a second project's folder they reach the first's."""
    with suppress(SwarmError, OSError):
        if (ours := find_config()) and await client.is_up():
            theirs = await client.call("daemon.config")
            if theirs and not ours.samefile(theirs):
                note(f"warning: the daemon runs on {theirs}, not on {ours}. Give each project its own SWARM_HOME.")


def task_fields(
    prompt: str, session: str | None, id: str | None, iterations: int | None, schema: Path | None = None
) -> Json:
    if prompt == "-":
        data = sys.stdin.buffer.read(4 * _LARGEST_PROMPT + 8)
        if len(data) > 4 * _LARGEST_PROMPT:
            raise Refused(f"The prompt is too long: the limit is {_LARGEST_PROMPT:,} bytes (1 MB).")
        try:
            prompt = data.decode(encoding_of(data))
        except UnicodeDecodeError as error:
            raise Refused(f"The prompt is not valid UTF-8 (byte {error.start}).") from None
    budget = None if iterations is None else {"iterations": iterations}
    fields = {"prompt": prompt, "session": session, "id": id, "budget": budget}
    given = {name: value for name, value in fields.items() if value is not None}
    return given if schema is None else given | {"output_schema": _read_json(schema)}


def queue_fields(user: str | None, priority: int | None, not_before: str | None, deadline: str | None) -> Json:
    times = {"not_before": not_before, "deadline": deadline}
    fields = {name: moment(f"--{name.replace('_', '-')}", text).isoformat() for name, text in times.items() if text}
    return fields | {name: value for name, value in (("user", user), ("priority", priority)) if value is not None}


def json_fields(**given: str | None) -> Json:
    """The fields of a task whose flags take JSON."""
    fields: Json = {}
    for name, text in given.items():
        try:
            fields |= {} if text is None else {name: json.loads(text)}
        except (ValueError, RecursionError) as error:
            raise Refused(f"--{name} takes a JSON object, such as '{{\"name\": 1}}': {error}.") from None
    return fields


def moment(flag: str, text: str, direction: int = 1) -> datetime:
    """A length from now, forward or back, or an ISO time, which is in the configured zone unless it has its own."""
    from swarm.config.base import parse_seconds
    from swarm.core.timetable import parse_instant

    try:
        if text.strip()[-1:].isalpha() and "-" not in text:
            return datetime.fromtimestamp(time.time() + direction * float(parse_seconds(text)), UTC)
        return datetime.fromtimestamp(parse_instant(text, configured_zone()), UTC)
    except (ValueError, OverflowError, OSError):
        raise Refused(f"{flag} {text[:50]!r} is no time. Write one like 90m, 2d or 2026-12-25T14:00.") from None


def start_time(text: str) -> float:
    """What `--since` stands for: a moment in the past, `today` or `yesterday`."""
    if (days := {"today": 0, "yesterday": 1}.get(text.strip().lower())) is not None:
        text = (datetime.now(configured_zone()).date() - timedelta(days)).isoformat()
    return moment("--since", text, -1).timestamp()


@cache
def configured_zone() -> tzinfo | None:
    """The configuration's `timezone`. `None` is the host's: commands work even if that file is wrong."""
    from swarm.config.document import read_document
    from swarm.core.timetable import parse_zone

    with suppress(SwarmError, ValueError):
        if name := read_document(find_config()).expanded("timezone"):
            return parse_zone(str(name))
    return None


def clock_time(instant: float) -> str:
    """As every command prints a time: in the configured zone, which it names."""
    return f"{datetime.fromtimestamp(instant, UTC).astimezone(configured_zone()):%Y-%m-%d %H:%M:%S %Z}"


def waiting_text(waiting: Json) -> str:
    return str(waiting["detail"]) + (f", until {clock_time(waiting['until'])}" if waiting["until"] else "")


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise Refused(f"{path} is not JSON: {error}.") from None


def say(text: str) -> None:
    """Data, to standard output. On a terminal, text stays text: it cannot send escape sequences."""
    print(harmless(text) if sys.stdout.isatty() else text, flush=True)


def note(text: str) -> None:
    """Progress, to standard error."""
    print(harmless(text), file=sys.stderr, flush=True)


def say_json(value: Any) -> None:
    print(json.dumps(value), flush=True)


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(header), *([" ".join(str("-" if cell is None else cell).split()) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    say("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))


def say_result(result: Json, as_json: bool) -> None:
    if as_json:
        say_json(result)
        return
    if result["output"]:
        say(result["output"])
    usage = result["usage"]
    cost = "" if usage["cost"] is None else f", cost {usage['cost']:.4f}"
    reason = f": {result['reason']}" if result["reason"] and result["reason"] != result["status"] else ""
    tokens = counted(usage["input_tokens"] + usage["output_tokens"], "token")
    note(f"{result['id']} {result['status']}{reason} ({counted(result['iterations'], 'iteration')}, {tokens}{cost})")
    if result.get("files"):
        note(sent_text(result))


def sent_text(result: Json) -> str:
    names = ", ".join(file["name"] for file in result["files"])
    return f"It sent {names}. To get that here: swarm show {result['id']} --save ."


Ask = Callable[..., AsyncGenerator[Any, None]]
"""Asks for an operation by its name and fields, and yields its answers."""
