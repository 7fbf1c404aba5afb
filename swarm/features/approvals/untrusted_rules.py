"""What `untrusted.permissions` say of a call, given what its session has read."""

import os
from pathlib import Path
from typing import NamedTuple

from swarm.agent.run import Run
from swarm.config.agents import Agent
from swarm.config.tools import Permission, Verdict
from swarm.core.entries import Untrusted
from swarm.features.approvals.permissions import decide, entry_for, strictest
from swarm.tools.registry import Tool
from swarm.tools.signature import Arguments

_INSTRUCTION_FILES = ("SOUL.md", "AGENTS.md", "HEARTBEAT.md")
_WRITERS = ("write_file", "edit_file")
_INSTRUCTION_TOOLS = ("edit_soul", "edit_heartbeat")


class Ruling(NamedTuple):
    verdict: Verdict
    marks: list[Untrusted]  # those that are the reason for a verdict other than `allow`

    @property
    def reason(self) -> str:
        return f"this conversation has read untrusted text from {', '.join(map(str, self.marks))}"


def rule_on(run: Run, tool: Tool, arguments: Arguments) -> Ruling:
    """The rules of the agents above a run bind it too, or a parent could have a child do what it may not."""
    marks = run.conversation.untrusted
    verdict: Verdict = "allow"
    reasons: dict[str, Untrusted] = {}
    for agent in agents_over(run) if marks else ():
        if sources := agent.untrusted.among(marks):
            permissions = [entry_for(agent.untrusted.permissions, tool, "allow")]
            permissions += [_on_instructions(run)] if tool.name in _WRITERS else []
            verdicts = [decide(each, tool, arguments, run.workspace) for each in permissions]
            if (found := strictest("ask" if tool.name in _INSTRUCTION_TOOLS else "allow", *verdicts)) != "allow":
                verdict = strictest(verdict, found)
                reasons |= {source: marks[source] for source in sources}
    return Ruling(verdict, list(reasons.values()))


def agents_over(run: Run) -> list[Agent]:
    """The run's agent and those above it: as they were at the claim, and as a reload has made them since."""
    lineage = run.lease.origin.lineage
    names = [run.lease.agent, *((lineage.sender, *lineage.agents) if lineage else ())]
    configs = [run.config] if run.harness.config is run.config else [run.config, run.harness.config]
    return [config.agents[name] for config in configs for name in dict.fromkeys(names) if name in config.agents]


def _on_instructions(run: Run) -> Permission:
    """Later sessions take these files for their owner's word, so a person sees each change first."""
    paths: list[Path] = [run.workspace / folder / name for name in _INSTRUCTION_FILES for folder in (".", "*")]
    paths += [folder / "*" for agent in run.config.agents.values() for folder in agent.skills.folders]
    rules = [{"path": os.path.realpath(path)} for path in paths]
    return Permission.model_construct(default="allow", allow=[], ask=rules, deny=[])
