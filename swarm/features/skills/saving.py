"""The `save_skill` tool, for a user who says "save that"."""

from dataclasses import replace

from swarm.agent.act import RunContext
from swarm.agent.run import Run
from swarm.core.errors import ToolError
from swarm.core.text import excerpt, valid
from swarm.core.threads import in_own_thread
from swarm.features.memory.disk import PENDING
from swarm.features.memory.files import files_of
from swarm.features.memory.tools import change_by
from swarm.features.skills import learning, library, review
from swarm.features.skills.scrub import scrub
from swarm.features.skills.skill import MAX_DESCRIPTION_CHARS, Skill, render, slug
from swarm.features.skills.versions import MAIN
from swarm.tools.registry import tool


async def _save_skill(
    context: RunContext, name: str, description: str, instructions: str, overwrite: bool = False
) -> str:
    """Save how to do a task, for later conversations.

    Args:
        name: lower-case-with-hyphens
        description: What it does and when to use it.
        instructions: The steps, without secrets or one-off details.
    """
    run = context.run
    description, instructions = (scrub(run.harness.mask(valid(text))).strip() for text in (description, instructions))
    if not ((name := slug(name)) and description and instructions):
        raise ToolError("A skill needs a `name` of English letters and digits, a `description` and `instructions`.")
    skill = Skill(name, excerpt(description, MAX_DESCRIPTION_CHARS), instructions)
    is_untrusted = learning.is_distrusted(run.config, run.conversation.untrusted)
    is_held = is_untrusted or learning.wanted(run.config, run.agent, run.lease.origin) is not True
    user = run.config.user_of(run.lease.user) if run.agent.isolates_users else None
    await (files := files_of(run.store, run.home, run.agent.memory)).refresh()
    in_use = await in_own_thread(library.scan, library.folders_for(run.config, run.home, context.agent, run.lease.user))
    if (known := in_use.skills.get(name)) and not overwrite and known.content != render(skill):
        raise ToolError(f"The skill {name} exists. Load it, then save all that should stay with `overwrite`.")
    skill = replace(skill, extras=known.skill.extras) if known else skill
    if is_held:
        path = library.kept_in(run.home, PENDING, user) / name / MAIN
    else:
        path = library.place_for(run.home, name, known, user)
    await files.change(str(path.relative_to(run.home.path)), change_by(context, "learn"), lambda _: render(skill))
    if not is_held:
        return f"Saved the skill {name}."
    run.on_commit(review.announce, run.config, context.agent, skill, user)
    return f"Saved the skill {name}. It is used once the owner has reviewed it."


save_skill = replace(
    tool(name="save_skill", effect="idempotent")(_save_skill),
    guidance="Skills: when you are asked to save how something is done, call `save_skill`.",
    gives_way=True,
)


async def provide(run: Run) -> None:
    is_wanted = (
        run.is_conversation and "skills" in run.tools and learning.wanted(run.config, run.agent, run.lease.origin)
    )
    if is_wanted and run.harness.toolbox.tools.get(save_skill.name) is save_skill:
        run.tools.setdefault(save_skill.name, save_skill)
