"""`/skills show`, `approve` and `reject`: the owner's review of skills, from a chat."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from swarm.core.errors import Conflict, Refused, SwarmError
from swarm.core.text import Json
from swarm.daemon.ops import ask
from swarm.daemon.ops.context import OpContext
from swarm.features.approvals.request import visible
from swarm.features.chat.slash import skill_named

_NAME = re.compile(r'["“]([^"”]+)["”]|([^\s,]+)')  # a name in another script may have spaces
_TOO_LONG = (
    "This skill is too long to show whole here, so it cannot be approved here. "
    "Use `swarm skills show` and `swarm skills approve`."
)

GoesWhole = Callable[[str], Awaitable[bool]]
"""Whether a reply reaches its chat without a cut."""


@dataclass(frozen=True, slots=True)
class Review:
    context: OpContext
    reviewer: str
    prefix: str
    goes_whole: GoesWhole | None

    async def show(self, words: str) -> str:
        """`NAME [FILE]`. A skill counts as shown to the reviewer only if all of the reply reaches them."""
        if not (named := _NAME.search(words)):
            raise Refused(f"Name a skill. {self.prefix}skills lists them.")
        which, file = _which(named), words[named.end() :].strip().strip('"“”')
        if self.goes_whole and not file:
            found = await ask(self.context, "skills.show", **which)
            if found["status"] == "pending" and not await self.goes_whole(text := self._overview(found, which)):
                return f"{_TOO_LONG}\n\n{text}"
        found = await ask(self.context, "skills.show", file=file or None, reviewer=self.reviewer, **which)
        if file:
            return f"{file} of the skill {found['name']}:\n\n{_spelt_out(found['text'])}"
        return self._overview(found, which)

    async def settle(self, verb: str, words: str) -> str:
        """`words` names one or more skills. An error for one does not stop the others."""
        lines = []
        for which in map(_which, _NAME.finditer(words)):
            try:
                lines += await (self._approve(which) if verb == "approve" else self._reject(which))
            except Conflict as error:
                lines.append(f"{error} Send {self._command('show', which)}")
            except SwarmError as error:
                lines.append(str(error))
        return "\n".join(lines) or f"Name a skill. {self.prefix}skills lists them."

    async def _approve(self, which: Json) -> list[str]:
        approved = await ask(self.context, "skills.approve", reviewer=self.reviewer, unseen=False, **which)
        return [f"The skill {approved['name']} is in use.", *approved["warnings"]]

    async def _reject(self, which: Json) -> list[str]:
        rejected = await ask(self.context, "skills.reject", reviewer=self.reviewer, **which)
        return [f"The skill {rejected['name']} is rejected."]

    def _overview(self, skill: Json, which: Json) -> str:
        """The instructions come last, so that they cannot pass for the list of files."""
        state = "waits for review" if skill["status"] == "pending" else "is in use"
        lines = [f"The skill {skill['name']} {state}. Its files:", *(f"- {each}" for each in skill["listing"])]
        lines += [f"Read one with {self._command('show', which)} FILE"] * bool(skill["listing"][1:])
        return "\n".join([*lines, *skill["warnings"], "", "SKILL.md:", _spelt_out(skill["text"])])

    def _command(self, verb: str, which: Json) -> str:
        return f"{self.prefix}skills {verb} {skill_named(which)}"


def _which(named: re.Match[str]) -> Json:
    """`NAME`, or `USER/NAME` for a skill that is one user's own."""
    user, _, name = (named[1] or named[2]).rpartition("/")
    return {"name": name, "user": user or None}


def _spelt_out(text: str) -> str:
    """What a screen would hide, a model still reads. A code fence does no harm here, as the reply is plain text."""
    lines = text.replace("\t", "    ").split("\n")
    return "\n".join("```".join(map(visible, line.split("```"))) for line in lines)
