"""The `sandbox` back end: bubblewrap, with only the workspace writable."""

import shutil
from pathlib import Path

from swarm.tools import spool
from swarm.tools.backends import mounts
from swarm.tools.backends.base import Backend

# Not the whole tree: a read-only mount does not keep a command from connecting to a socket in /run or a home folder.
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store")
_ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session")
_PRIVATE = ("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp")


class Sandbox(Backend):
    def lack(self) -> str | None:
        return None if shutil.which("bwrap") else "there is no `bwrap` on the PATH. Install bubblewrap."

    async def _execute(self, folder: Path, command: list[str], seconds: float) -> spool.Spooled:
        place, bounds = self.place, self.place.confinement()
        readable = [*map(Path, _SYSTEM), *self.settings.readable]
        words = [shutil.which("bwrap") or "bwrap", *_ISOLATION, *_PRIVATE]
        if self.settings.network:
            words.append("--share-net")
            readable.append(Path("/etc/resolv.conf").resolve())
        sealed = ["/"] * (Path("/") not in (*readable, Path(bounds.root)))
        for path, access in mounts.plan(bounds, readable):
            if access != "hide":
                words += ["--bind" if access == "write" else "--ro-bind", str(path), str(path)]
            elif path.is_dir():
                words += ["--tmpfs", str(path)]
                sealed.append(str(path))
            else:
                words += ["--ro-bind", "/dev/null", str(path)]
        words += [word for path in sealed for word in ("--remount-ro", path)]
        words += ["--chdir", bounds.root, "--", *command]
        env = {"HOME": bounds.root, "TMPDIR": "/tmp"} | place.env
        spooled = await spool.execute(folder, words, place.workspace, seconds, place.characters, env)
        if spooled.exit_status == 1 and spooled.output.startswith("bwrap: "):
            raise self.unavailable(spooled.output.strip())
        return spooled
