"""Tells systemd how the daemon is, by the sd_notify protocol."""

import asyncio
import math
import os
import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from swarm.core.text import excerpt

_CLOSING_SECONDS = 25  # after the drain: handing runs back, and closing the bus and the store


def stop_seconds(drain_seconds: float) -> int:
    """How long systemd must wait for the daemon to stop."""
    return math.ceil(drain_seconds) + _CLOSING_SECONDS


@dataclass
class Notifier:
    """Without an address it does nothing."""

    address: str | None = None
    watchdog_seconds: float | None = None

    @classmethod
    def from_environment(cls) -> Self:
        """Take systemd's variables out of the environment, so that no child speaks for the daemon."""
        address, period, pid = (os.environ.pop(name, "") for name in ("NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID"))
        watched = period.isdecimal() and pid in ("", str(os.getpid()))
        return cls(address or None, int(period) / 1e6 if watched else None)

    def ready(self) -> None:
        self._send("READY=1")

    def reloading(self) -> None:
        """`ready` must follow."""
        self._send("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def status(self, text: str) -> None:
        self._send(f"STATUS={excerpt(text, 300)}", timeout=0)

    def stopping(self, seconds: int) -> None:
        """The time is asked for anew, as the drain may have grown since the unit was written."""
        self._send("STOPPING=1", "STATUS=Letting steps in flight end", f"EXTEND_TIMEOUT_USEC={seconds * 10**6}")

    async def feed_watchdog(self) -> None:
        """This runs on the event loop, so that a loop that is stuck gets the daemon restarted."""
        while self.watchdog_seconds:
            self._send("WATCHDOG=1", timeout=0)
            await asyncio.sleep(self.watchdog_seconds / 3)

    def _send(self, *assignments: str, timeout: float = 5) -> None:
        """A message that will not be repeated waits for room in a busy manager's queue."""
        if not self.address:
            return
        address = "\0" + self.address[1:] if self.address.startswith("@") else self.address
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.settimeout(timeout)
            sender.connect(address)
            sender.send("\n".join(assignments).encode(errors="replace"))
