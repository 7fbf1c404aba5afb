"""`swarm dashboard`."""

import os
import sys
import webbrowser
from typing import Annotated

import typer

from swarm.cli.common import call, note, say, say_json
from swarm.cli.options import AsJson
from swarm.features.http.signing import CODE_SECONDS


def dashboard(
    browse: Annotated[bool, typer.Option("--open/--no-open", help="Open a browser, or only print the link.")] = True,
    as_json: AsJson = False,
) -> None:
    """Open the dashboard of the running daemon, signed in."""
    link = call("web.link")
    if as_json:
        say_json({"url": link})
        return
    say(link)
    note(f"The link signs one browser in, within {CODE_SECONDS // 60} minutes.")
    if browse and not (_has_browser() and webbrowser.open(link)):
        note("No browser could be opened here. From another machine, forward the port first, with `ssh -L`.")


def _has_browser() -> bool:
    """Without a display, `webbrowser` would start a text browser, which runs no script."""
    return sys.platform == "darwin" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))
