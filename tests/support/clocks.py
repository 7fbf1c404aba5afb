"""Moves the store's clock alone, as a database on another host has its own."""

import pytest

from swarm.daemon import clock
from swarm.store import pgwire, sqlite


@pytest.fixture
def set_clock(monkeypatch):
    """A function that sets by how many seconds it is ahead."""
    lead = [0.0]

    def with_lead(begin):
        def begin_with_lead(self, *arguments):
            begin(self, *arguments)
            self.now += lead[0]

        return begin_with_lead

    for kind in (sqlite.SqliteTx, pgwire.PostgresTx):
        monkeypatch.setattr(kind, "__init__", with_lead(kind.__init__))
    monkeypatch.setattr(clock, "_PERIOD_SECONDS", 0.05)
    return lambda seconds: lead.__setitem__(0, seconds)
