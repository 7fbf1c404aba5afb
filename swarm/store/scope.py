"""The runs that exist for a caller."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from swarm.store.base import Tx, marks


@dataclass(frozen=True, slots=True)
class Scope:
    """A tree is within it whole or not at all: by its user, and by the agent of its top-level run."""

    users: tuple[str, ...] | None = None  # the names of one user, the present one first
    agents: tuple[str, ...] | None = None

    def condition(self, runs: str, *, is_listing: bool = False) -> tuple[str, list[str]]:
        """SQL for a row of the table that a query calls `runs`, and its values. A listing uses the index by user."""
        parts, values = ["TRUE"], list(self.users or ())
        if self.users is not None:
            column = f"{runs}.user_id <> '' AND {runs}.user_id || ''" if is_listing else f"{runs}.user_id"
            parts.append(f"{column} IN ({marks(self.users)})" if self.users else "FALSE")
        if self.agents is not None:
            parts.append(f"(SELECT top.agent FROM runs top WHERE top.id = {runs}.root) IN ({marks(self.agents)})")
            values += self.agents
        return " AND ".join(parts), values

    def of_user(self, names: Sequence[str]) -> Self:
        """The part that is for the user with these names. Runs with no user are nobody's, not even the owner's."""
        return replace(self, users=tuple(name for name in names if name and name in (self.users or names)))

    async def holds(self, tx: Tx, run: str) -> bool:
        within, values = self.condition("r")
        return bool(await tx.value(f"SELECT 1 FROM runs r WHERE r.id = ? AND {within}", run, *values))


EVERYTHING = Scope()
