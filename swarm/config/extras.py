"""Telling the user how to install an extra."""

import shlex
import sys


def needs_extra(what: str, extra: str) -> str:
    return f"{what} needs the extra `{extra}`. Run: {install_command(extra)}"


def install_command(extra: str) -> str:
    """A command that adds the extra's libraries to this very installation, whatever it was installed from.

    It does not name swarm itself. That is on no index, so pip could fetch a stranger's package of that name.
    """
    from importlib import metadata  # which is slow to import

    installed = next(iter(metadata.distributions(name="swarm-daemon")), None)
    declared = [line.partition(";") for line in (installed.requires or [] if installed else [])]
    libraries = [library.strip() for library, _, marker in declared if marker.strip() == f"extra == '{extra}'"]
    by_uv = installed and (installed.read_text("INSTALLER") or "").strip() == "uv"  # whose environments have no pip
    install = (
        ["uv", "pip", "install", "--python", sys.executable] if by_uv else [sys.executable, "-m", "pip", "install"]
    )
    return shlex.join([*install, *(libraries or [f".[{extra}]"])])
