"""A git repository as a tar file. Nothing is checked out, so no hook, filter or submodule comes into play."""

import errno
import os
import re
import resource
import signal
import subprocess
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import unquote

from swarm.core.errors import Refused, Unavailable
from swarm.features.skills import archives

_SECONDS = 600
_URL = re.compile(r"(?:https?|ssh|git|file)://.+|\w[\w.-]*@\w[\w.-]*:.+")
_PAGE = re.compile(r"(https?://[^/]+/[^/]+/.+?)(?:/-)?/(?:tree|blob)/([^/]+)/?(.*?)(?:SKILL\.md)?")
_PASSED_ON = re.compile(
    r"PATH|HOME|USER|DISPLAY|(?:SSH|SSL|XDG|DBUS)_\w+|GIT_(?:SSH|SSL|ASKPASS|CONFIG|TERMINAL)\w*|(?i:\w+_proxy)"
)
_AS_COMMITTED = "* -filter -ident -text -working-tree-encoding -export-ignore -export-subst\n"


class Repository(NamedTuple):
    url: str
    ref: str | None = None  # a branch or a tag
    folder: str = ""

    @classmethod
    def at(cls, address: str, ref: str | None) -> Self | None:
        """From a URL for cloning, or that of a folder's page on GitHub or GitLab."""
        if page := _PAGE.fullmatch(re.split("[?#]", address)[0]):
            return cls(page[1], ref or unquote(page[2]), unquote(page[3]).strip("/"))
        return cls(address, ref) if _URL.fullmatch(address) else None

    @property
    def name(self) -> str:
        return re.split("[/:]", self.url.rstrip("/").removesuffix(".git").rstrip("/"))[-1]

    def export(self, tar: Path) -> str:
        """Gives the commit. The clone is left beside the tar file."""
        clone, branch = tar.with_suffix(".git"), [f"--branch={self.ref}"] if self.ref else []
        _git(tar.parent, "clone", "--quiet", "--bare", "--depth=1", "--template=", *branch, "--", self.url, str(clone))
        (clone / "info").mkdir(exist_ok=True)
        (clone / "info/attributes").write_text(_AS_COMMITTED)
        only = [self.folder] if self.folder else []
        _git(clone, "--git-dir=.", "archive", "--format=tar", f"--output={tar}", "HEAD", "--", *only)
        return _git(clone, "--git-dir=.", "rev-parse", "HEAD").strip()


def _git(folder: Path, *words: str) -> str:
    """With the user's own credentials for git, and none of the other secrets in the environment."""
    environment = {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)}
    try:
        done = subprocess.run(
            ["git", "-c", f"core.hooksPath={os.devnull}", *words],
            cwd=folder,
            env=environment | {"GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file"},
            preexec_fn=_limit_file_size,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_SECONDS,
        )
    except FileNotFoundError:
        raise Refused("A git URL needs the program `git`. Install it, or download an archive instead.") from None
    except subprocess.TimeoutExpired:
        raise Unavailable(f"git had not finished after {_SECONDS // 60} minutes.") from None
    if done.returncode:
        if os.strerror(errno.EFBIG) in done.stderr:
            archives.check_limits(0, archives.MOST_BYTES + 1)
        said = re.sub(r"://[^/\s]*@", "://", " ".join(done.stderr.split()))
        raise Refused(f"git could not get it: {said[-500:]}")
    return done.stdout


def _limit_file_size() -> None:
    """A clone is one pack file. Without the signal, git says why it has stopped."""
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (archives.MOST_BYTES, archives.MOST_BYTES))
