"""`swarm doctor`."""

import asyncio
from dataclasses import asdict

import typer

from swarm.cli.common import say, say_json
from swarm.cli.options import AsJson
from swarm.client import Client
from swarm.config.home import find_config
from swarm.core.text import Json, harmless
from swarm.features import FEATURES


def doctor(as_json: AsJson = False) -> None:
    """Check the configuration, permissions, models, broker, store and bridges, and say how to mend each.

    Each model makes one small tool call. Exits 2 if the configuration is wrong, 1 if another check fails.
    """
    findings = asyncio.run(_examine())
    if as_json:
        say_json(findings)
    else:
        for each in findings:
            mend = f"\nTo mend: {each['mend']}" if each["mend"] else ""
            say(harmless(f"{each['verdict']:<8} {each['check']}: {each['detail']}{mend}").replace("\n", "\n" + " " * 9))
    failed = {each["check"] for each in findings if each["verdict"] == "failed"}
    raise typer.Exit(2 if "configuration" in failed else 1 if failed else 0)


async def _examine() -> list[Json]:
    """A daemon that runs on this configuration examines itself, as only it has its user and secrets."""
    async with Client() as client:
        path = None if client.home.guest else find_config()
        if await client.is_up():
            status = await client.call("daemon.status")
            is_of_mapping = status["daemon"].get("embedded") and not status["config"]
            if path is None or is_of_mapping or str(path) == status["config"]:
                return [_daemon("ok", "it is running, and made these checks"), *await client.call("daemon.doctor")]
            daemon = _daemon(
                "warning", f"it runs on {status['config'] or 'the defaults'}, not on {path}", "Name that with --config."
            )
        elif client.home.guest:
            mend = "`sudo systemctl start swarm`. If it stops again, `journalctl -u swarm` says why."
            return [_daemon("failed", f"nothing answers at {client.home.socket}", mend)]
        else:
            daemon = _daemon("warning", "it is not running", "Start it with `swarm serve`, or `swarm service install`.")
    from swarm.daemon.doctor import examine

    return [daemon, *map(asdict, await examine(path, client.home, FEATURES))]


def _daemon(verdict: str, detail: str, mend: str | None = None) -> Json:
    return {"check": "daemon", "verdict": verdict, "detail": detail, "mend": mend}
