"""What a slash command is given."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from swarm.daemon.intake import Intake
from swarm.features.approvals.request import ApprovalRequest
from swarm.store.scope import EVERYTHING, Scope

if TYPE_CHECKING:
    from swarm.config.root import Config


@dataclass(frozen=True, slots=True)
class CommandContext:
    """Who gives a command, and in which conversation."""

    agent: str
    session: str  # as the store knows it
    person: str
    config: "Config"
    intake: Intake
    read_only: Collection[str]  # the tools that change nothing
    may_approve: bool = True
    prefix: str = "/"
    shown: list[ApprovalRequest] = field(default_factory=list)  # the open requests shown in this conversation
    reachable: list[ApprovalRequest] = field(default_factory=list)  # others that this person may settle, by their ids
    scope: Scope = EVERYTHING  # of the grants that may be seen here
