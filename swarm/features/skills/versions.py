"""One version of a skill: its files as read at one moment, and how they differ from those in use."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

from swarm.core.text import counted

MAIN = "SKILL.md"
_SCRIPT_ENDINGS = (".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".ps1", ".bat")


@dataclass(frozen=True, slots=True)
class Version:
    """Files go by their names in the skill's folder."""

    files: Mapping[str, bytes]
    in_use: Mapping[str, bytes]  # what it would replace
    is_whole: bool  # if not, as when it is learned, the files that it lacks stay

    @property
    def removed(self) -> list[str]:
        return sorted(self.in_use.keys() - self.files.keys()) if self.is_whole else []

    @property
    def changes(self) -> dict[str, bytes | None]:
        """Removals come first, as a file may take the place of a folder. SKILL.md is last, so that it appears whole."""
        differing = (name for name, data in self.files.items() if data != self.in_use.get(name))
        written = {name: self.files[name] for name in sorted(differing, key=lambda name: name == MAIN)}
        return dict.fromkeys(self.removed) | written

    @property
    def digest(self) -> str:
        """Of all that an approval would do."""
        hashes = sorted((name, hashlib.sha256(data).hexdigest()) for name, data in self.files.items())
        return hashlib.sha256(repr((hashes, self.removed)).encode()).hexdigest()

    def listing(self) -> list[str]:
        """A line for each file. What changes comes first, and of that, the scripts."""
        changes, after = self.changes, {**self.in_use, **self.files}

        def line(name: str) -> str:
            if name in changes and changes[name] is None:
                return f"{name}: removed"
            change = "unchanged" if name not in changes else "changed" if name in self.in_use else "new"
            marks = [change] * bool(self.in_use) + ["script"] * is_script(name, after[name])
            return f"{name}: {', '.join([*marks, counted(len(after[name]), 'byte')])}"

        order = sorted(after, key=lambda name: (name not in changes, not is_script(name, after[name]), name))
        return list(map(line, order))


def is_script(name: str, data: bytes) -> bool:
    return name.lower().endswith(_SCRIPT_ENDINGS) or data.startswith((b"#!", b"\x7fELF"))
