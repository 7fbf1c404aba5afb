"""A group that runs alone: one operation after the other."""

from dataclasses import dataclass

from swarm.store.base import OpResult, Signal, Write
from swarm.store.pg.wire import PostgresTx


@dataclass(slots=True)
class Attempt:
    """A group that has run, and has yet to commit."""

    results: dict[Write, OpResult]
    signals: list[Signal]
    has_written: bool
    spoilt_by: list[Write]  # these raised after they had written, so it must not commit


async def run(tx: PostgresTx, writes: list[Write]) -> Attempt:
    results = {}
    for write in writes:
        changes = tx.changes
        results[write] = await tx.result_of(write)
        if results[write].error is not None and tx.changes != changes:
            return Attempt(results, [], True, [write])
    return Attempt(results, tx.signals, tx.changes > 0, [])
