"""`swarm import`."""

import asyncio
import logging
import os
from pathlib import Path
from typing import Annotated

import typer

from swarm.cli.common import say, say_json, say_table
from swarm.cli.options import AsJson
from swarm.config.home import Home, find_config
from swarm.config.load import load_config
from swarm.config.root import Config
from swarm.core.errors import ConfigError, Refused, suggest
from swarm.daemon.wiring import checked_tools
from swarm.features import FEATURES
from swarm.features.importing.plan import Plan
from swarm.features.importing.readers import READERS
from swarm.features.importing.settings import Settings, was_imported_from
from swarm.features.importing.state import Filler
from swarm.store import is_postgres, open_store


def import_(
    program: Annotated[str, typer.Argument(metavar="hermes|openclaw|nanobot")],
    folder: Annotated[Path | None, typer.Argument(help="Its home folder. By default the usual one.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would come.")] = False,
    as_json: AsJson = False,
) -> None:
    """Bring over another program's settings, chats, jobs, memory, skills and transcripts.

    It only reads that program's folder, overwrites nothing, and can be run again. It writes ./agents.yaml, or the file
    that --config names, and fills the state folder.
    """
    logging.disable()  # what libraries would warn of is in the report
    plan = _plan_for(program.strip().lower(), folder)
    named = os.environ.get("SWARM_CONFIG")
    path, home = Path(named or find_config() or "agents.yaml").expanduser().absolute(), Home()
    for flag, target in (("--config", path), ("--home", home.path)):
        if target.resolve().is_relative_to(plan.folder.resolve()):
            raise Refused(f"{target} is inside {plan.folder}, which is only read. Name another place with {flag}.")
    if present := load_config(path) if os.path.lexists(path) else None:
        plan.report.mask.add(present.secrets())
        plan.existing = None if was_imported_from(plan.program, path) else present
    READERS[plan.program].read(plan)
    settings = Settings(plan, path)
    planned = settings.config
    if not dry_run:
        home.create()
    settings.write(dry_run=dry_run)
    asyncio.run(_fill(plan, planned, present or planned, home, dry_run=dry_run))
    _advise(plan, planned)
    _show(plan, dry_run=dry_run, as_json=as_json)


def _plan_for(program: str, given: Path | None) -> Plan:
    if program not in READERS:
        raise Refused(f"swarm cannot import from {program[:100]!r}. {suggest(program, READERS)}")
    reader = READERS[program]
    folder = (given or reader.usual_folder()).expanduser().absolute()
    folder = folder.parent if os.path.isfile(folder) else folder  # noqa: PTH113  (`Path.is_file` may raise)
    if not any(os.path.lexists(folder / name) for name in reader.marks):
        raise Refused(f"{folder} has no {reader.marks[0]}. Name the home folder: swarm import {program} FOLDER")
    return Plan(program, folder)


async def _fill(plan: Plan, planned: Config, in_force: Config, home: Home, *, dry_run: bool) -> None:
    """A configuration that exists says where things go, for the agents that it has."""
    setting = in_force.store.get_secret_value()
    is_new = not (home.path.exists() if is_postgres(setting) else home.database.exists())
    store = None if dry_run and is_new else await open_store(setting, home)
    try:
        for name, agent in plan.agents.items():
            await Filler(plan, agent, in_force if name in in_force.agents else planned, home, store, dry_run).fill()
    finally:
        if store:
            await store.close()


def _advise(plan: Plan, config: Config) -> None:
    report = plan.report
    for agent in plan.agents.values():
        if denied := ", ".join(dict.fromkeys(agent.denied)):
            report.left_out(agent.item("some tools"), f"{denied}, as the agent was not free to use their like")
    try:
        for warning in checked_tools(config, FEATURES)[1]:
            report.next(warning)
    except ConfigError as error:  # such as a chat's library that is not installed
        report.next(f"Mend what `swarm check` will refuse: {error}")
    if any("shell" in (agent.tools or ()) for agent in config.agents.values()):
        report.next("Each shell command waits for approval, also in a job, unless the agent's `permissions` allow it.")
    if any(agent.persona.get("AGENTS.md") for agent in plan.agents.values()):
        report.next(f"Read AGENTS.md through: it may speak of tools and files that only {plan.program} has.")
    if plan.bridges or plan.schedules:
        report.next(f"Stop {plan.program} before you start swarm, or both will answer the chats and run the jobs.")
    report.next("Try it with `swarm doctor` and `swarm chat`, then start it with `swarm serve`.")


def _show(plan: Plan, *, dry_run: bool, as_json: bool) -> None:
    rows = sorted(plan.report.rows, key=lambda row: row.result == "left out")
    if as_json:
        say_json({"dry_run": dry_run, "items": [row._asdict() for row in rows], "next": plan.report.steps})
        return
    words = {"imported": "would come"} if dry_run else {}
    say_table(("ITEM", "RESULT", "DETAIL"), [(item, words.get(result, result), about) for item, result, about in rows])
    say("\n- ".join(["\nNext:", *plan.report.steps]))
    if dry_run:
        say("\nThis was a dry run: nothing was written.")
