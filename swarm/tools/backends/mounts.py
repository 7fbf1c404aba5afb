"""What a sandbox or a container is shown of this machine's files."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from swarm.core.errors import Unavailable
from swarm.tools.confinement import Confinement

Access = Literal["read", "write", "hide"]


def plan(bounds: Confinement, readable: Iterable[Path]) -> list[tuple[Path, Access]]:
    """Mounts at their own paths, outermost first. What the file tools may not touch is hidden wherever it shows."""
    root = Path(bounds.root)
    if bounds.is_guarded(bounds.root):
        raise Unavailable(f"The workspace {root} is part of swarm's state. Give the agent another `workspace`.")
    shown: dict[Path, Access] = {path: "read" for path in readable if path.exists()}
    shown[root] = "write"
    mounts = dict(shown)
    for guarded in sorted(path for path in map(Path, bounds.guarded) if path.exists()):
        for top in shown:
            if not guarded.is_relative_to(real := top.resolve()):
                continue
            path = top / guarded.relative_to(real)
            if _access(mounts, path) != "hide":
                if _access(mounts, path) == "write":
                    # A mount point cannot be renamed, so no command can put another folder in its place.
                    mounts |= {parent: "write" for parent in path.parents if parent.is_relative_to(root)}
                mounts[path] = "hide"
    return sorted(mounts.items())


def _access(mounts: dict[Path, Access], path: Path) -> Access:
    return next(mounts[each] for each in (path, *path.parents) if each in mounts)
