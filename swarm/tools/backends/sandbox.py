"""The `sandbox` back end: bubblewrap, with only the workspace writable."""

import asyncio
import shutil
from pathlib import Path

from swarm.tools import keeper, spool
from swarm.tools.backends import mounts, scripts
from swarm.tools.backends.base import Backend

# Not the whole tree: a read-only mount does not keep a command from connecting to a socket in /run or a home folder.
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store")
_ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session")
_PRIVATE = ("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp")
# A file with the id of a process that is in a background command's network, and outside its sandbox.
_MEMBER = "network"


class Sandbox(Backend):
    def lack(self) -> str | None:
        return None if shutil.which("bwrap") else "there is no `bwrap` on the PATH. Install bubblewrap."

    async def _execute(self, folder: Path, command: list[str], seconds: float, detach: bool) -> spool.Spooled:
        place, bounds = self.place, self.place.confinement()
        readable = [*map(Path, _SYSTEM), *self.settings.readable]
        network = [] if self.settings.network else self._session_network(folder, detach)
        words = [*network, _bwrap(), *_ISOLATION, *_PRIVATE]
        if network or self.settings.network:
            words.append("--share-net")
        if self.settings.network:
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
        words += ["--chdir", bounds.root, "--", *scripts.reporting_strays(command)]
        env = {"HOME": bounds.root, "TMPDIR": "/tmp"} | place.env
        spooled = await spool.execute(folder, words, place.workspace, seconds, place.characters, env, detach)
        while network and keeper.is_running(str(folder)) and not keeper.read(f"{folder}/{_MEMBER}"):
            await asyncio.sleep(0.01)  # the next command must find it
        if spooled.exit_status == 1 and spooled.output.startswith(("bwrap: ", "nsenter: ")):
            raise self.unavailable(spooled.output.strip())
        return spooled

    def _session_network(self, folder: Path, detach: bool) -> list[str]:
        """Words that put a sandbox in the private network of its session's background commands, to reach a server."""
        if not (nsenter := shutil.which("nsenter")):
            return []
        members = filter(None, (keeper.read(f"{each}/{_MEMBER}").strip() for each in self.place.in_background(folder)))
        announce = ["/bin/sh", "-c", 'echo $$ > "$0" && exec "$@"', f"{folder}/{_MEMBER}"] * detach
        if member := next(members, None):
            return [nsenter, f"--target={member}", "--user", "--net", "--preserve-credentials", *announce]
        return [_bwrap(), "--dev-bind", "/", "/", "--unshare-user", "--unshare-net", *announce] * detach


def _bwrap() -> str:
    return shutil.which("bwrap") or "bwrap"
