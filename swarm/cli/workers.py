"""`swarm workers`."""

from swarm.cli.common import call, note, say_json, say_table
from swarm.cli.options import AsJson


def workers(as_json: AsJson = False) -> None:
    """List the live workers, with their load and the services that they run for all."""
    live = call("workers.list")
    if as_json:
        say_json(live)
    elif not live:
        note("No worker is running. Start one with `swarm serve`.")
    else:
        rows = [
            (
                *(each["id"], each["host"], each["pid"], f"{each['runs']}/{each['slots']}"),
                *(", ".join(each[names]) or None for names in ("agents", "duties")),
            )
            for each in live
        ]
        say_table(("WORKER", "HOST", "PID", "RUNS", "AGENTS", "DUTIES"), rows)
