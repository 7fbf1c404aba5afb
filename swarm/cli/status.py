"""`swarm status` and `swarm reload`."""

import time
from collections.abc import Iterator
from datetime import datetime, timedelta

from swarm.cli.common import call, clock_time, note, say, say_json, waiting_text
from swarm.cli.options import AsJson
from swarm.core.text import Json, counted, harmless

_MOST_ROWS = 10


def status(as_json: AsJson = False) -> None:
    """Show the daemon, bus, queue, running trees and next ticks. With the daemon down, what the store holds."""
    report = call("daemon.status")
    if as_json:
        say_json(report)
        return
    sections = {
        "daemon": _daemon(report),
        "state": [report["home"]],
        "config": [f"{report['config'] or 'none'} (agents: {', '.join(report['agents'])})"],
        "bus": [_bus(report.get("bus"))],
        "bridges": [_bridge(*each) for each in (report.get("bridges") or {}).items()],
        "models": [_model(*each) for each in (report.get("models") or {}).items()],
        "queue": [_counts(report.get("queue"))],
        "waiting": _waiting(report.get("waiting_for") or []),
        "unsent": [_counts(report.get("outbox"))],
        "trees": [line for tree in report.get("trees", ()) for line in _tree(tree)],
        "next": _ticks(report.get("schedules") or []),
        "alerts": [f"{_when(each['at'])}  {each['text']}" for each in report.get("alerts") or ()],
        "trouble": list(_troubles(report)),
    }
    for title, texts in sections.items():
        for index, line in enumerate(line for text in texts for line in text.splitlines()):
            say(harmless(f"{'' if index else title:<8} {line}"))


def reload(as_json: AsJson = False) -> None:
    """Apply a changed agents.yaml without dropping a run. If it is invalid, exits 2 and the old one stays."""
    report = call("daemon.reload")
    if as_json:
        say_json(report)
        return
    for warning in report["warnings"]:
        note(f"warning: {warning}")
    say(f"Reloaded. Changed: {', '.join(report['changed']) or 'nothing'}.")


def _daemon(report: Json) -> list[str]:
    daemon = report["daemon"]
    if not daemon["running"] and report["fleet"]:
        return ["not running on this state folder. `swarm workers` lists the fleet's."]
    if not daemon["running"]:
        return ["not running. Stored runs go on when `swarm serve` starts."]
    state = "stopping" if daemon["stopping"] else "running"
    return [f"{state}, pid {daemon['pid']}, up {_since(daemon['started'])}"]


def _model(name: str, model: Json) -> str:
    pace = f", at most {model['pace']:g} a minute" if model["pace"] else ""
    return f"{name}: {'away' if model['trouble'] else counted(model['in_flight'], 'request') + ' in flight'}{pace}"


def _tree(run: Json, depth: int = 0) -> Iterator[str]:
    why = run.get("waiting_for")
    state = f"{run['status']} ({' '.join([why['reason'], *why.get('signals', ())])})" if why else run["status"]
    age = f", for {_since(run['started'])}" if run["started"] else ""
    yield f"{'  ' * depth}{run['id']}  {run['agent']}  {state}, {counted(run['iterations'], 'iteration')}{age}"
    for child in run["children"]:
        yield from _tree(child, depth + 1)


def _waiting(groups: list[Json]) -> list[str]:
    lines = [f"{counted(each['runs'], 'run')} of {each['agent']} for {waiting_text(each)}" for each in groups]
    more = len(lines) - _MOST_ROWS
    return lines[:_MOST_ROWS] + ([f"and {more} more reasons: `swarm status --json`"] if more > 0 else [])


def _ticks(schedules: list[Json]) -> list[str]:
    def next_of(schedule: Json) -> str:
        return "paused" if schedule["paused"] else _when(schedule["next"]) if schedule["next"] else "never"

    lines = sorted(f"{next_of(each):<19}  {each['name']} ({each['agent']})" for each in schedules)
    more = len(lines) - _MOST_ROWS
    return lines[:_MOST_ROWS] + ([f"and {more} more: `swarm schedule list`"] if more > 0 else [])


def _troubles(report: Json) -> Iterator[str]:
    daemon = report["daemon"]
    if trouble := report["store"]["trouble"]:
        yield trouble
    yield from filter(None, (model["trouble"] for model in (report.get("models") or {}).values()))
    for name, bridge in (report.get("bridges") or {}).items():
        yield from (f"Bridge {name}: {fault}" for fault in bridge.get("faults", ()))
    for agent, count in report.get("stranded", {}).items():
        yield (
            f"{count} unfinished run(s) of agent {agent}, which is no longer configured. "
            f"Put it back, or cancel them: `swarm runs --agent {agent}`."
        )
    for schedule in report.get("schedules") or ():
        if run := schedule.get("blocked_by"):
            yield f"Schedule {schedule['name']} is blocked by one of those. `swarm cancel {run}` lets it go on."
    for name, why in daemon.get("failing", {}).items():
        yield f"{name} failed: {why}"
    if refused := daemon.get("refused_reload"):
        yield f"The last reload failed: {refused}"
    if keys := daemon.get("needs_restart"):
        yield f"Changes to {', '.join(keys)} wait for a restart."


def _counts(counts: dict[str, int] | None) -> str:
    return ", ".join(f"{count} {name}" for name, count in (counts or {}).items())


def _bus(bus: Json | None) -> str:
    if not bus:
        return ""
    rest = [
        f"{name.replace('_', ' ')}: {' '.join(value) if isinstance(value, list) else value}"
        for name, value in bus.items()
        if name not in ("kind", "connected") and value
    ]
    return ", ".join([bus["kind"], "connected" if bus["connected"] else "NOT CONNECTED", *rest])


def _bridge(name: str, bridge: Json) -> str:
    down = f"NOT CONNECTED: {bridge['trouble'] or 'starting'}"
    state = f"on worker {bridge['held_by']}" if bridge["held_by"] else down
    lost = f", {bridge['undelivered']} undelivered" if bridge["undelivered"] else ""
    up = f"connected, but CANNOT SEND: {bridge['trouble']}" if bridge["trouble"] else "connected"
    return f"{name} ({bridge['platform']}{lost}): {up if bridge['connected'] else state}"


def _when(at: float | str) -> str:
    return clock_time(datetime.fromisoformat(at).timestamp() if isinstance(at, str) else at)


def _since(at: float) -> timedelta:
    return timedelta(seconds=max(0, int(time.time() - at)))
