"""`swarm submit`. Scripts call it in loops, so it does without typer, which would double the time that it takes."""

from argparse import ArgumentParser
from pathlib import Path

from swarm.cli.common import call, json_fields, note, queue_fields, say, say_json, task_fields
from swarm.client.files import attached
from swarm.config.home import Home


def parser() -> ArgumentParser:
    made = ArgumentParser("swarm submit", description="Store a task and print its id.", allow_abbrev=False)
    made.add_argument("prompt", help="The task, or - to read it from standard input.")
    made.add_argument("--agent", help="The agent. By default `main`, or the only one.")
    made.add_argument("--session", help="The conversation to continue.")
    made.add_argument("--id", help="The task's id. A known id makes no second run.")
    made.add_argument("--iterations", type=int, help="Iterations, up to the agent's own budget.")
    made.add_argument("--schema", type=Path, help="A file with a JSON Schema that the output must satisfy.")
    made.add_argument("--attach", action="append", metavar="FILE", help="A file to go with it. May be repeated.")
    made.add_argument("--user", help="On whose behalf it runs. Users take turns.")
    made.add_argument("--priority", type=int, help="From -10 to 10, by default 0. Higher goes first.")
    made.add_argument("--not-before", metavar="TIME", help="When it may start: an ISO time, or a length such as 2h.")
    made.add_argument("--deadline", metavar="TIME", help="When it fails if it has not ended, in the same form.")
    made.add_argument("--metadata", metavar="JSON", help="An object for tools, results and events.")
    made.add_argument("--tree", metavar="JSON", help="Caps on the whole tree: iterations, runs, tokens, cost.")
    made.add_argument("--json", action="store_true", help="Print JSON.")
    made.add_argument("--bus", metavar="URL", help="Work through this broker, from any machine (SWARM_BUS).")
    return made


def submit(words: list[str]) -> None:
    given = parser().parse_args(words)
    task = task_fields(given.prompt, given.session, given.id, given.iterations, given.schema)
    task |= queue_fields(given.user, given.priority, given.not_before, given.deadline) | attached(given.attach)
    task |= json_fields(metadata=given.metadata, tree=given.tree)
    stored = call("submit", bus=given.bus, task=task, agent=given.agent)
    in_broker = not stored["daemon"] and stored.get("broker")
    if given.json and in_broker:
        say_json({"id": stored["id"], "status": "queued"})
    elif given.json:
        say_json(call("show", bus=given.bus, id=stored["id"]))
    else:
        say(stored["id"])
    if in_broker:
        note(f"No daemon has taken the task yet. It waits in the broker at {in_broker}.")
    elif not stored["daemon"]:
        note(f"No daemon is running on {Home().path}. The task is stored, and runs when `swarm serve` starts.")
