"""Cron jobs and heartbeats."""

import time
import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import tzlocal

from swarm.config.schedules import Heartbeat, Schedule
from swarm.core.checklists import items_of
from swarm.core.errors import Refused
from swarm.core.text import Json, excerpt
from swarm.core.timetable import parse_instant, parse_zone
from swarm.features.importing import chats
from swarm.features.importing.plan import Agent, Plan, free_name
from swarm.features.importing.source import Value

_UNITS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}


class Chat(NamedTuple):
    bridge: str
    id: str
    thread: str = ""


def duration(milliseconds: int | None) -> str:
    if not milliseconds:
        raise Refused("it has no interval")
    return next(f"{milliseconds // size}{unit}" for unit, size in _UNITS.items() if milliseconds % size == 0)


def _timing_of(schedule: Value) -> Json:
    """The three programs' schedules differ only in their words."""
    match kind := schedule["kind"].word:
        case "cron":
            return {"cron": schedule["expr"].text, "timezone": schedule["tz"].text}
        case "every" | "interval":
            return {"every": duration(schedule["everyMs"].number or (schedule["minutes"].number or 0) * 60_000)}
        case "at" | "once" if milliseconds := schedule["atMs"].number:
            return {"at": datetime.fromtimestamp(milliseconds // 1000, UTC).isoformat()}
        case "at" | "once":
            return {"at": (schedule["at"] or schedule["run_at"]).text}
    raise Refused(f"swarm has no schedules of the kind {kind!r}")


def listed(jobs: Value) -> list[Value]:
    return jobs.items if isinstance(jobs.data, list) else jobs["jobs"].items


def title_of(job: Value) -> str:
    return f"job {(job['name'] or job['id']).text}"


def add(plan: Plan, agent: Agent, job: Value, prompt: str, to: Sequence[Chat], user: str = "", **more: object) -> None:
    """`user` is the one who made it in a chat, whose job must not run with the owner's notes and transcripts."""
    if not job["enabled"].flag(True) or job["state"].word in ("paused", "completed"):
        raise Refused("it is switched off")
    timing = _timing_of(job["schedule"])
    zone = timing.pop("timezone", "") or agent.settings.get("timezone") or plan.timezone
    if timing.get("at") and parse_instant(timing["at"], parse_zone(zone)) < time.time():
        raise Refused("its time has passed")
    deliver = _targets(plan, agent, title_of(job), to)
    settings = {"agent": agent.name * (agent.name != "main"), **timing}
    settings |= {"timezone": _zone_to_write(plan, agent, zone), "prompt": plan.without_secrets(prompt, title_of(job))}
    settings = plan.checked(Schedule, settings | {"deliver": deliver, "user": user * (user not in plan.owner)} | more)
    title = excerpt("".join(each if each.isprintable() else " " for each in plan.masked(job["name"].text)), 200)
    name = _name_for(plan, title, job["id"].text, settings)
    plan.schedules[name], called = settings, ""
    if title and title != name:
        plan.job_titles[name], called = title, f'"{title}": '
    when = ", ".join(f"{key} {value}" for key, value in timing.items())
    plan.report.came(f"job {name}", f"{called}{when} {_in(zone)}, to {', '.join(deliver)}")


def _name_for(plan: Plan, title: str, id: str, settings: Json) -> str:
    """As near to its title as a schedule's name can be. It is not that of another job which swarm has already."""
    letters = "".join(
        each for each in unicodedata.normalize("NFKD", title.casefold()) if not unicodedata.combining(each)
    )
    is_latin = any(each.isascii() and each.isalpha() for each in letters) or letters.isdigit()
    name = free_name(letters if is_latin else id, plan.schedules)
    other, own = plan.existing and plan.existing.schedules.get(name), Schedule.model_validate(settings)
    if other and any(getattr(other, key) != getattr(own, key) for key in ("prompt", "cron", "every", "at")):
        return free_name(f"{name[:36]}-{plan.program}", plan.schedules)
    return name


def _zone_to_write(plan: Plan, agent: Agent, zone: str | None) -> str | None:
    """Nothing if it is the agent's, also in the existing configuration into which the job may be copied."""
    usual = {agent.settings.get("timezone") or plan.timezone}
    if existing := plan.existing:
        usual.add(existing.timezone_of(agent.name, None) if agent.name in existing.agents else existing.timezone)
    return None if usual == {zone} else zone or tzlocal.get_localzone_name()


def _in(zone: str | None) -> str:
    return f"in {zone}" if zone else "in this host's time zone"


def add_heartbeat(
    plan: Plan, agent: Agent, checklist: str, to: Sequence[Chat], zone: str | None = None, **settings: object
) -> None:
    """With no chat, it reports to the owner's, if that is known."""
    deliver = _targets(plan, agent, agent.item("heartbeat"), to or owners_chat(plan))
    zone = zone or agent.settings.get("timezone") or plan.timezone
    settings |= {"timezone": _zone_to_write(plan, agent, zone), "deliver": deliver}
    agent.settings["heartbeat"] = plan.checked(Heartbeat, settings)
    if items := items_of(plan.without_secrets(checklist, agent.item("heartbeat"))):
        agent.persona["HEARTBEAT.md"] = items
    idle = "" if items else ". Its checklist is empty, so it calls no model"
    plan.report.came(agent.item("heartbeat"), f"every {settings['every']} {_in(zone)}, to {', '.join(deliver)}{idle}")


def owners_chat(plan: Plan) -> list[Chat]:
    """Only on Telegram and in e-mail does a user's id name their private chat."""
    accounts = (each.partition(":") for each in plan.owner)
    return [Chat(bridge, id) for bridge, _, id in accounts if bridge in ("telegram", "email")][:1]


def _targets(plan: Plan, agent: Agent, item: str, to: Sequence[Chat]) -> list[str]:
    targets = []
    for bridge, chat, thread in to:
        if bridge in plan.bridges and chat:
            plain = chats.plain_id(plan.bridges[bridge].get("platform", bridge), chat)
            targets.append(f"chat:{bridge}:{plain}{f'/{thread}' if thread else ''}")
        else:
            why = f"its chat on {bridge} is not known" if bridge in plan.bridges else f"no {bridge} bridge came"
            plan.report.left_out(f"delivery of {item}", f"{why}. Set its `deliver`")
    return list(dict.fromkeys(targets)) or [f"terminal:{agent.name}"]
