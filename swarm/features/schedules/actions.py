"""What a slot is to do. For a heartbeat that depends on the hour, its checklist and its check."""

import asyncio
import hashlib
import time
from pathlib import Path

from swarm.config.home import Home
from swarm.config.root import Config
from swarm.config.schedules import Heartbeat, Schedule
from swarm.core.checklists import items_of
from swarm.core.errors import SwarmError
from swarm.core.text import Masker, as_text, clip, excerpt, valid
from swarm.features.schedules.jobs import Job
from swarm.features.schedules.slots import Action, Broken, Skip, Work
from swarm.tools import backends, spool

CHECKLIST = "HEARTBEAT.md"
_LARGEST_FILE = 1024 * 1024
_OPENING = (
    "This is your heartbeat, a routine check. Go through the checklist below with your tools. Your reply is a short "
    "report of any problem or news. When there is none, your reply is the single word HEARTBEAT_OK."
)


async def action_for(job: Job, config: Config, home: Home, *, by_hand: bool = False) -> Action:
    """A heartbeat that is run `by_hand` heeds neither its hours nor its check."""
    mask, settings = Masker(config.secrets()), job.settings
    if isinstance(settings, Schedule):
        return Work(mask(settings.prompt))
    if not (by_hand or settings.is_active(time.time())):
        return Skip("outside active_hours")
    workspace = config.workspace_of(home, job.agent)
    try:
        text = settings.prompt if settings.prompt is not None else await asyncio.to_thread(_read, workspace)
    except (OSError, ValueError) as error:
        return Broken(f"cannot read {workspace / CHECKLIST}: {getattr(error, 'strerror', None) or error}")
    if text is None:
        return Skip(f"there is no checklist at {workspace / CHECKLIST}")
    if not (checklist := items_of(mask(text))):
        where = "the heartbeat's `prompt`" if settings.prompt is not None else workspace / CHECKLIST
        return Skip(f"the checklist is empty. Write its items in {where}")
    prompt = f"{_OPENING}\n\n{clip(checklist, settings.max_chars, 'heartbeat.max_chars')}"
    if by_hand or not settings.check:
        return Work(prompt)
    try:
        done = await backends.run_command(config, home, job.agent, settings.check, seconds=settings.check_timeout)
    except (OSError, SwarmError) as error:
        return Broken(f"its check could not start: {error}")
    return _after_check(prompt, done, settings, mask)


def _read(workspace: Path) -> str | None:
    path = (workspace / CHECKLIST).resolve()
    if not path.exists():
        return None
    # The agent can write here, and so could point the name at what its tools may not read.
    if not (path.is_relative_to(workspace.resolve()) and path.is_file()):
        raise ValueError("it must be a file inside the workspace")
    with path.open("rb") as file:
        data = file.read(_LARGEST_FILE + 1)
    if len(data) > _LARGEST_FILE:
        raise ValueError(f"it is larger than {_LARGEST_FILE:,} bytes. Shorten it")
    if (text := as_text(data)) is None:
        raise ValueError("it is not UTF-8 text. Save it as UTF-8")
    return text


def _after_check(prompt: str, done: spool.Spooled, settings: Heartbeat, mask: Masker) -> Action:
    output = mask(valid(done.output)).strip()
    if done.timed_out:
        return Broken(f"its check ran past check_timeout ({settings.check_timeout:g} s)")
    if done.exit_status == 1:
        return Skip(f"nothing changed: {excerpt(output, 300)}".removesuffix(": "), all_clear=True)
    if done.exit_status != 0:
        return Broken(f"its check ended with status {done.exit_status}: {excerpt(output, 300)}")
    if not output:
        return Work(prompt)
    digest = hashlib.sha256(f"{prompt}\0{output}".encode()).hexdigest()[:32]
    return Work(f"{prompt}\n\nThe check printed:\n{clip(output, settings.max_chars, 'heartbeat.max_chars')}", digest)
