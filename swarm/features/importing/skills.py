"""Skills. All agents share them, so one whose name is taken comes under another."""

from dataclasses import replace
from pathlib import Path

from swarm.core.errors import Refused
from swarm.core.text import counted
from swarm.features.importing.destination import Destination, key_of
from swarm.features.importing.plan import Agent, Plan, free_name
from swarm.features.memory import disk, revisions
from swarm.features.skills import library
from swarm.features.skills.library import Installed
from swarm.features.skills.scrub import scrub
from swarm.features.skills.skill import render


async def bring(plan: Plan, agent: Agent, to: Destination) -> None:
    await to.refresh(disk.LIVE)
    report, offered = plan.report, library.scan(agent.skills, nested=False)
    live = library.scan([library.kept_in(to.home, disk.LIVE)]).skills
    plan.skills |= {name: each.content for name, each in live.items()}
    for warning in offered.warnings:
        report.left_out("a skill", warning)
    unwanted: dict[str, list[str]] = {}
    for name, found in offered.skills.items():
        if why := agent.unwanted_skills.get(name) or agent.unwanted_skills.get(found.path.parent.name):
            unwanted.setdefault(why, []).append(name)
        elif found.path not in plan.skills_seen:
            plan.skills_seen.add(found.path)
            with report.part(f"skill {name}"):
                await _bring_one(plan, agent, found, to)
    for why, names in unwanted.items():
        listed = f"{', '.join(names[:5])}{', …' * bool(names[5:])}"
        report.left_out(agent.item(counted(len(names), "skill")), f"{why}: {listed}")


async def _bring_one(plan: Plan, agent: Agent, found: Installed, to: Destination) -> None:
    name, report, item = found.skill.name, plan.report, f"skill {found.skill.name}"
    if not found.path.resolve().is_relative_to(found.path.parent.resolve()):
        raise Refused(f"{found.path} links to a file outside its folder")
    wanted = f"{name[:36]}-{plan.program if agent.name == 'main' else agent.name.lower().replace('_', '-')}"
    others = [each for each in plan.skills if each.startswith(free_name(wanted, ()))]
    if plan.skills.get(name) == found.content or any(plan.skills[each] == _named(found, each) for each in others):
        report.add(item, "already there")
        return
    key = key_of(plan.program, str(found.path).removeprefix(str(plan.folder)))
    was_there = to.store is not None and await to.store.read(revisions.had_content, _file_of(name), found.content, 0)
    if was_there or await to.has_come(key):
        raise Refused(f"it came before, and has been changed or removed since. Theirs is {found.path}")
    is_taken = name in plan.skills or (to.home.path / _file_of(name)).exists()
    own = free_name(wanted, plan.skills) if is_taken else name
    plan.skills[own] = _named(found, own)
    for file in found.files() if found.path.parent not in agent.skills else ():
        if "node_modules" not in Path(file).parts:
            with report.part(f"{file} of the skill {name}"):
                content = _looked_over(plan, own, file, disk.read(found.path.parent / file))
                await to.add_file(_file_of(own, file), content)
    # Last, so that a skill is whole when it is found.
    await to.add_file(_file_of(own), _looked_over(plan, own, "SKILL.md", plan.skills[own]), key)
    report.came(item, f"as {own}, since another skill has its name" if is_taken else "")
    if is_taken and (jobs := [job for job, each in plan.schedules.items() if name in each["prompt"]]):
        report.next(f"The skill {name} is now {own}. Write that in the prompt of {', '.join(jobs)}.")


def _named(found: Installed, name: str) -> bytes:
    return found.content if name == found.skill.name else render(replace(found.skill, name=name))


def _file_of(skill: str, file: str = "SKILL.md") -> str:
    return f"{disk.LIVE}/{skill.replace('/', '-').lstrip('.')}/{file}"


def _looked_over(plan: Plan, skill: str, file: str, content: bytes | None) -> bytes | None:
    """Masking would break a script, so a secret in a skill gets only a warning."""
    if scrub(plan.report.mask(text := (content or b"").decode(errors="replace"))) != text:
        plan.report.next(f"{file} of the skill {skill} seems to hold a secret, and is copied as it is. Look at it.")
    return content
