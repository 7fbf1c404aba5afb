"""The commands that ask other features, and so run outside a transaction: `/memory`, `/jobs`, `/skills` and a skill."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from swarm.core.errors import Refused, SwarmError
from swarm.core.task import ALREADY_LOADED
from swarm.core.text import Json, excerpt
from swarm.core.timetable import in_words
from swarm.daemon.ops import ask
from swarm.daemon.ops.context import OpContext
from swarm.features.chat import slash
from swarm.features.chat.reviews import GoesWhole, Review

_LISTED_SKILLS = 50
_TO_LOAD = "[swarm] Load it with the `skills` tool first."


class Found(NamedTuple):
    """A reply or a prompt. It has neither if the message is no such command after all."""

    reply: str | None = None
    prompt: str | None = None  # for the agent, in place of the message


@dataclass(frozen=True, slots=True)
class Lookup:
    context: OpContext
    agent: str
    user: str | None  # whose conversation it is
    is_owner: bool
    prefix: str = "/"
    account: str = "terminal"  # of the one who asks
    goes_whole: GoesWhole | None = None  # a terminal cuts nothing

    async def answer(self, text: str) -> Found:
        if not (command := slash.parse_lookup(text)):
            return Found()
        try:
            match command.name:
                case "memory":
                    return Found(await self._memory())
                case "jobs":
                    return Found(await self._jobs(command.words.split()))
                case "skills":
                    return await self._skills(command.words)
                case _:
                    return await self._invoke(command)
        except SwarmError as error:
            return Found(str(error)) if command.name in slash.HELP else Found()

    async def _ask(self, name: str, **fields: Any) -> Any:
        return await ask(self.context, name, agent=self.agent, user=self.user, **fields)

    async def _memory(self) -> str:
        files = await self._ask("memory.of_user")
        return "\n\n".join(f"{name}\n{text}" for name, text in files.items() if text) or "I have saved nothing yet."

    async def _jobs(self, words: list[str]) -> str:
        match words:
            case []:
                return "\n".join(map(_job, await self._ask("schedule.of_user"))) or "There are no reminders or jobs."
            case [verb, name] if verb.lower() == "cancel":
                user = None if self.is_owner else self.user
                return f"{await ask(self.context, 'schedule.cancel', name=name, user=user)} will not run again."
        raise Refused(f"{self.prefix}jobs: {slash.HELP['jobs']}")

    async def _skills(self, words: str) -> Found:
        verb, rest = _first_word(words)
        if not verb:
            return Found(await self._list_skills())
        if verb == "start" and rest:
            command = slash.Command(*_first_word(rest))
            found = await self._invoke(command)
            return found if any(found) else Found(f"There is no skill named {command.name[:200]!r} to start.")
        if verb not in ("show", "approve", "reject") or not rest:
            raise Refused(f"{self.prefix}skills: {slash.HELP['skills']}")
        if not self.is_owner:
            raise Refused(
                f'Only the owner reviews skills. To be that, have "{self.account}" listed in agents.yaml under the '
                "`accounts` of the one of `users` who has `owner: true`. Or ask for `swarm skills approve`."
            )
        review = Review(self.context, self.account, self.prefix, self.goes_whole)
        return Found(await (review.show(rest) if verb == "show" else review.settle(verb, rest)))

    async def _list_skills(self) -> str:
        offered = list((await self._ask("skills.offered")).items())
        starts = [(f"skills start {name}" if name in slash.TAKEN else name, about) for name, about in offered]
        lines = [f"{self.prefix}{start}: {excerpt(about, 150)}" for start, about in starts[:_LISTED_SKILLS]]
        lines += [f"And {len(offered) - _LISTED_SKILLS} more."] if offered[_LISTED_SKILLS:] else []
        if self.is_owner:
            skills = (await ask(self.context, "skills.list"))["skills"]
            lines += [slash.how_to_review(each, self.prefix) for each in skills if each["status"] == "pending"]
        return "\n".join(lines) or "There are no skills yet."

    async def _invoke(self, command: slash.Command) -> Found:
        """Telegram's commands cannot have hyphens, so an underscore does for one."""
        offered = await self._ask("skills.offered")
        spellings = command.name, command.name.replace("_", "-")
        if not (name := next((each for each in spellings if each in offered), "")):
            return Found(await self._awaiting_review(spellings))
        body = await ask(self.context, "skills.load", name=name, agent=self.agent, user=self.user, words=command.words)
        request = f"Use the skill {name}" + (f" for this: {command.words}" if command.words else ".")
        return Found(prompt=f"{request}\n\n" + (_TO_LOAD if body is None else f"{ALREADY_LOADED}\n{body}"))

    async def _awaiting_review(self, names: tuple[str, ...]) -> str | None:
        for skill in (await ask(self.context, "skills.list"))["skills"]:
            if skill["status"] == "pending" and skill["name"] in names:
                if self.is_owner:
                    return slash.how_to_review(skill, self.prefix)
                if skill["user"] in (None, self.context.users.user_of(self.user)):
                    return f"The skill {skill['name']} waits for review by the owner."
        return None


def _first_word(text: str) -> tuple[str, str]:
    first, rest = [*text.split(maxsplit=1), "", ""][:2]
    return first.lower(), rest


def _job(job: Json) -> str:
    if job["paused"]:
        when = f"paused ({job['reason']})"
    elif job["next"]:
        when = f"next {datetime.fromisoformat(job['next']):%a %Y-%m-%d %H:%M} {job['zone']}"
    else:
        when = "over"
    repeats = "" if job["when"].startswith("at ") else f" ({in_words(job['when'])})"
    return f"{job['name']}, {when}{repeats}: {job['prompt']}"
