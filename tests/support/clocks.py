"""Moves the store's clock alone, as a database on another host has its own."""

import pytest

from swarm.daemon import clock
from swarm.store.pg.store import PostgresStore
from swarm.store.sqlite import SqliteTx


@pytest.fixture
def set_clock(monkeypatch):
    """A function that sets by how many seconds it is ahead."""
    begin = SqliteTx.__init__

    def begin_with_lead(self, *arguments):
        begin(self, *arguments)
        self.now += PostgresStore.lead

    monkeypatch.setattr(SqliteTx, "__init__", begin_with_lead)
    monkeypatch.setattr(clock, "_PERIOD_SECONDS", 0.05)
    return lambda seconds: monkeypatch.setattr(PostgresStore, "lead", seconds, raising=False)
