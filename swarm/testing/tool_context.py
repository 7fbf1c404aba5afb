"""A `Context` for calling a tool directly."""

import tempfile
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from swarm.core.conversation import Conversation
from swarm.core.task import Origin, make_task
from swarm.runtime import Location
from swarm.store.leases import Lease
from swarm.tools.context import Caller, Context


class _Caller:
    def __init__(self, lease: Lease, workspace: Location | None) -> None:
        self.lease, self.conversation, self._workspace = lease, Conversation(), workspace

    @cached_property
    def workspace(self) -> Path:
        if self._workspace is None:
            self._temporary = tempfile.TemporaryDirectory(prefix="swarm-")
            return Path(self._temporary.name)
        return Path(self._workspace)

    def mark_untrusted(self, sources: Iterable[str], via: str = "") -> None:
        """No call follows that a mark could restrict."""


def context(
    workspace: Location | None = None, *, agent: str = "main", call_id: str = "call_0001", **task: Any
) -> Context:
    """As in a run of a task with these fields, such as `id`, `user` or `session`. Equal arguments give an equal `key`.

    The workspace is by default a temporary folder, which lasts as long as the context.
    """
    made = make_task({"prompt": "A test.", "id": "test"} | task)
    id = str(made.id)
    lease = Lease(
        id=id,
        epoch=1,
        agent=agent,
        session=made.session or id,
        session_id=1,
        parent=None,
        root=id,
        root_source="cli",
        depth=0,
        task=made,
        origin=Origin("cli", made.user),
        seconds=0,
        recoveries=0,
        resumes=0,
        new_session=True,
    )
    return Context(cast(Caller, _Caller(lease, workspace)), call_id)
