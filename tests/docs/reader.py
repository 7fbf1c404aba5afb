"""Follows a walk-through as its reader would, in one shell and an empty home folder.

| block | is |
| `sh` | typed. Every command must succeed |
| `text` | what that printed: each line must be found, in order. `…` stands for anything |
| `chat` | `you:` lines are sent to the bot, and `bot:` lines are its next posts |
| any other | saved under the name that ends the sentence before it |
"""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.support.site import ROOT
from tests.support.waiting import eventually

_BLOCK = re.compile(r"(?ms)(?:`([^`\n]+)`:\n\n)?^```(\w+)\n(.*?)^```")


def pattern_of(line):
    return ".*".join(map(re.escape, line.split("…")))


class Reader:
    def __init__(self, site):
        self.home, self.chat, self.meanwhile = site.folder / "reader", None, lambda printed: None
        self.bin, self._log, self._typed = self.home / "bin", site.folder / "terminal.log", 0
        self.bin.mkdir(parents=True)
        inherited = {name: value for name, value in site.env.items() if not name.startswith(("SWARM_", "XDG_"))}
        path = os.pathsep.join([str(self.bin), str(Path(sys.executable).parent), inherited["PATH"], "/usr/sbin"])
        with self._log.open("w") as log:
            self._shell = subprocess.Popen(
                ["bash", "-e"],
                env=inherited | {"HOME": str(self.home), "PATH": path},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                text=True,
                start_new_session=True,
            )

    def follow(self, page, replacing):
        text, printed = (ROOT / "docs" / page).read_text(), ""
        for old, new in replacing.items():
            assert old in text
            text = text.replace(old, new)
        for name, kind, block in _BLOCK.findall(text):
            if kind == "sh":
                printed = self.type(block)
            elif kind == "text":
                assert re.search("(?s:.*)".join(map(pattern_of, block.splitlines())), printed), printed
            elif kind == "chat":
                self._talk(block)
            else:
                self.type(f"printf %s {shlex.quote(block)} > {shlex.quote(name)}")

    def type(self, commands):
        """Gives what they printed."""
        self._typed += 1
        start, mark = len(self._log.read_text()), f"typed {self._typed}\n"

        def printed():
            self.meanwhile(text := self._log.read_text()[start:])
            assert self._shell.poll() is None, text
            return mark in text and text

        self._shell.stdin.write(f"{{\n{commands}\n}} </dev/null\necho {mark}")
        self._shell.stdin.flush()
        return eventually(printed, 120).replace(mark, "")

    def _talk(self, block):
        for speaker, _, words in (line.partition(": ") for line in block.splitlines()):
            if speaker == "you":
                self.chat.write(words)
            else:
                assert re.fullmatch(pattern_of(words), (post := self.chat.next().text), re.DOTALL), post

    def add_command(self, name, script):
        (self.bin / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.bin / name).chmod(0o755)

    def close(self):
        with suppress(ProcessLookupError):
            os.killpg(self._shell.pid, signal.SIGKILL)
        self._shell.communicate()
