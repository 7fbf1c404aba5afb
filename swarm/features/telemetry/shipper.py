"""Sends each run's spans once it has ended.

The journal is the queue and the store holds the position in it, so a collector that is away costs no memory, holds up
no run, and gets everything when it is back. A crash between a request and the next position repeats that request.
"""

import asyncio
import logging
from contextlib import suppress

import aiohttp

from swarm.agent.run import Harness
from swarm.core.errors import Damaged, NotFound, Refused
from swarm.core.text import clip
from swarm.features.observe import history
from swarm.features.telemetry import queries
from swarm.features.telemetry.conventions import OtelSpan, SpanMapper
from swarm.features.telemetry.otlp import Collector, bodies
from swarm.store import journal

log = logging.getLogger(__name__)

_RUNS_AT_ONCE = 100
_ENTRIES_AT_ONCE = 10_000
_GATHER_SECONDS = 0.5  # so that runs which end together share a request
_POLL_SECONDS = 5.0


async def serve(harness: Harness) -> None:
    """The service. It raises `Unavailable` while the collector is away, and is started again with back-off."""
    with harness.store.wakeup("finished") as ended:
        while True:
            await flush(harness)
            await ended.wait(_POLL_SECONDS)
            await asyncio.sleep(_GATHER_SECONDS)


async def flush(harness: Harness) -> None:
    """Send all that is due by now."""
    store = harness.store
    after, latest = await store.read(queries.position), await journal.settled(store)
    if after is None:
        await store.write(queries.begin)
    elif after < latest:
        async with aiohttp.ClientSession() as session:
            collector = Collector(harness.config.telemetry, session)
            while after < latest:
                after = await _send(harness, collector, after, min(latest, after + _ENTRIES_AT_ONCE))
                await store.write(queries.advance, after)


async def _send(harness: Harness, collector: Collector, after: int, until: int) -> int:
    """Send the first runs that end in a range of entries, and give the position after them."""
    store, settings = harness.store, harness.config.telemetry

    def fit(text: str) -> str:
        return clip(harness.mask(text), settings.content_chars, "telemetry.content_chars")

    mapper = SpanMapper(harness.config.models, fit if settings.content else None)
    endings = await store.read(history.endings, after, until, _RUNS_AT_ONCE)
    spans: list[OtelSpan] = []
    for line, run in endings:
        with suppress(NotFound, Damaged):  # retention may have just removed the run
            spans += mapper.spans(await store.read(history.record, run, line))
    for body in await asyncio.to_thread(list[bytes], bodies(spans, settings.service)):
        try:
            await collector.send(body)
        except Refused as error:
            log.warning("%s They are dropped.", error)
    return endings[-1][0] if len(endings) == _RUNS_AT_ONCE else until
