"""Messages from standard input, without holding up the event loop."""

import asyncio
import os
import re
import select
import sys
import termios
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from prompt_toolkit import PromptSession

_POLL_SECONDS = 0.2
_PASTE_SECONDS = 0.03  # no typist ends two lines within this
_COMMAND = re.compile(rb"(?m)^/[\w-]+(\s|$)")


class Keyboard:
    """Each way to read gives `None` at the end of input."""

    def __init__(self) -> None:
        self.is_terminal = os.isatty(0)
        self._unread = b""
        self._ended = False
        self._editor: PromptSession[str] | None = None

    def start_editing(self, history: Iterable[str], commands: Iterable[str]) -> None:
        """On a terminal, have `prompt` edit messages, recall these and later ones, and complete commands."""
        if self.is_terminal and os.isatty(1):
            from swarm.features.chat.editor import make_editor

            self._editor = make_editor(history, commands)

    async def prompt(self, text: str) -> str | None:
        """A message, edited at a prompt."""
        if self._editor is None or self._unread:
            print(text * self.is_terminal, end="", file=sys.stderr, flush=True)
            return await self.line()
        try:
            return await self._editor.prompt_async([("ansicyan", text)], handle_sigint=False)
        except EOFError:
            return None

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        """For printing while `prompt` waits. What has been typed is drawn again afterwards."""
        if self._editor is None:
            yield
            return
        from prompt_toolkit.application import in_terminal

        async with in_terminal():
            yield

    async def line(self) -> str | None:
        """A line as it comes, or on a terminal all those of a paste. Cancelling this loses nothing."""
        while b"\n" not in self._unread and not self._ended:
            await self._read(_POLL_SECONDS)
        while self.is_terminal and not self._ended and await self._read(_PASTE_SECONDS):
            continue
        if not self._unread:
            self._ended = not self.is_terminal  # a terminal goes on after Ctrl-D
            return None
        is_paste = self.is_terminal and b"\n" in self._unread and not _COMMAND.search(self._unread)
        line, _, self._unread = self._unread.rpartition(b"\n") if is_paste else self._unread.partition(b"\n")
        return line.decode("utf-8-sig", "replace").rstrip("\r")

    async def _read(self, seconds: float) -> bool:
        if is_ready := bool((await asyncio.to_thread(select.select, [0], [], [], seconds))[0]):
            self._unread += (more := os.read(0, 65536))
            self._ended = not more
        return is_ready

    def discard(self) -> None:
        """Forget what has been typed and not yet read."""
        if self.is_terminal:
            termios.tcflush(0, termios.TCIFLUSH)
            self._unread = b""
