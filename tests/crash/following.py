"""An outside program that follows one tree through every fault, and sends it its signal."""

import json
import socket
from contextlib import suppress
from itertools import cycle

from swarm.config.home import socket_address

_SILENCE_SECONDS = 5  # after which a host counts as frozen


class Follower:
    """Whenever a host fails it, it asks the next, and goes on from the last position that it saw."""

    def __init__(self, id, sites, signals_early, stopped):
        self.id, self.positions = id, []
        self._sites, self._is_signal_due, self._stopped = sites, signals_early, stopped
        self._signals_left = 2  # with one id, as from a sender that is not sure

    def run(self):
        for site in cycle(self._sites):
            with suppress(OSError):
                self._follow(site)
                list(_answers(site, "memory.search", query=self.id))  # which has the archive catch up
                return
            if self._stopped.wait(0.05):
                return

    def _follow(self, site):
        for event in _answers(site, "web.follow", id=self.id, after=max(self.positions, default=0)):
            if event and "position" in event:
                self.positions.append(event["position"])
                self._is_signal_due |= event.get("on") == "signal"
            while self._is_signal_due and self._signals_left:
                list(_answers(site, "waits.signal", id=self.id, name="go", data=f"for {self.id}", signal_id="one"))
                self._signals_left -= 1


def _answers(site, op, **fields):
    """Raises `OSError` unless the operation comes to a good end."""
    with socket.socket(socket.AF_UNIX) as connection, socket_address(site.home.socket) as address:
        connection.settimeout(_SILENCE_SECONDS)
        connection.connect(address)
        connection.sendall(json.dumps({"op": op, **fields}).encode() + b"\n")
        with connection.makefile() as lines:
            while (line := lines.readline()).endswith("\n") and "value" in (answer := json.loads(line)):
                yield answer["value"]
        if line != '{"done":true}\n':
            raise ConnectionError(line)
