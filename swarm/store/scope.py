"""The runs that exist for a caller."""

from dataclasses import dataclass

from swarm.store.base import Tx, marks


@dataclass(frozen=True, slots=True)
class Scope:
    """A tree is within it whole or not at all: by its user, and by the agent of its top-level run."""

    user: str | None = None
    agents: tuple[str, ...] | None = None

    def condition(self, runs: str) -> tuple[str, list[str]]:
        """SQL for a row of the table that a query calls `runs`, and its values."""
        parts, values = ["TRUE"], []
        if self.user is not None:
            parts.append(f"{runs}.user_id = ?")
            values.append(self.user)
        if self.agents is not None:
            parts.append(f"(SELECT top.agent FROM runs top WHERE top.id = {runs}.root) IN ({marks(self.agents)})")
            values += self.agents
        return " AND ".join(parts), values

    async def holds(self, tx: Tx, run: str) -> bool:
        within, values = self.condition("r")
        return bool(await tx.value(f"SELECT 1 FROM runs r WHERE r.id = ? AND {within}", run, *values))


EVERYTHING = Scope()
