"""Lines from standard input, without holding up the event loop."""

import asyncio
import os
import select
import sys
import termios
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress

_POLL_SECONDS = 0.2


class Keyboard:
    """Each way to read gives `None` at the end of input."""

    def __init__(self) -> None:
        self.is_terminal = os.isatty(0)
        self._unread = b""
        self._ended = False

    @contextmanager
    def editing(self, history: Iterable[str]) -> Iterator[None]:
        """Have `prompt` edit lines and recall these and later ones. On leaving, the terminal is as it was."""
        if not self.is_terminal:
            yield
            return
        with suppress(ImportError):
            import readline

            for line in history:
                readline.add_history(line)
        modes = termios.tcgetattr(0)
        try:
            yield
        finally:
            with suppress(termios.error):
                termios.tcsetattr(0, termios.TCSANOW, modes)

    async def prompt(self, text: str) -> str | None:
        """A line, edited at a prompt. After cancelling this, read no more."""
        if not (self.is_terminal and os.isatty(1)) or self._unread:
            print(text * self.is_terminal, end="", file=sys.stderr, flush=True)
            return await self.line()
        loop = asyncio.get_running_loop()
        typed: asyncio.Future[str | None] = loop.create_future()

        def read() -> None:
            line = None
            with suppress(EOFError, OSError):
                line = input(text)
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(lambda: None if typed.done() else typed.set_result(line))

        with redirect_stdout(sys.__stdout__):  # `input` edits a line only on the real one
            threading.Thread(target=read, daemon=True).start()  # a pool's thread would keep the process from ending
            return await typed

    async def line(self) -> str | None:
        """A line as it comes. Cancelling this loses nothing."""
        while b"\n" not in self._unread and not self._ended:
            if (await asyncio.to_thread(select.select, [0], [], [], _POLL_SECONDS))[0]:
                self._unread += (more := os.read(0, 65536))
                self._ended = not more
        if not self._unread:
            self._ended = not self.is_terminal  # a terminal goes on after Ctrl-D
            return None
        line, _, self._unread = self._unread.partition(b"\n")
        return line.decode("utf-8-sig", "replace").rstrip("\r")

    def discard(self) -> None:
        """Forget what has been typed and not yet read."""
        if self.is_terminal:
            termios.tcflush(0, termios.TCIFLUSH)
            self._unread = b""
