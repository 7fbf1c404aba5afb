"""Defects that a daemon of the nursery can be given, to show that the counts find them."""

import os
from dataclasses import replace

from swarm.agent import files
from swarm.agent.run import Run
from swarm.core.entries import Started
from swarm.features.memory import archive
from swarm.features.observe import history
from swarm.features.waits import queries as waits
from swarm.store import admission, feed, kv, ledger, user_queue

OF_THE_WORKLOAD = (
    *("wake_early", "garble_signals", "disinherit_children", "ignore_places", "book_to_nobody", "cut_attachments"),
    *("skip_events", "skip_in_archive", "skip_spans"),
)


def chosen():
    """For a soak."""
    return os.environ.get("SWARM_SOAK_BREAK", "").split()


def forget_started():
    """The defect that the kill tests exist to find."""
    record = Run.record
    Run.record = lambda run, entry: None if isinstance(entry, Started) else record(run, entry)


def wake_early():
    begin = waits.begin
    waits.begin = lambda tx, wanted, until: begin(tx, wanted, until if wanted.name else tx.now)


def garble_signals():
    async def send_twice_without_data(tx, run, id, name, _data, most, send=waits.send):
        await send(tx, run, f"{id} again", name, "null", most)
        return await send(tx, run, id, name, "null", most)

    waits.send = send_twice_without_data


def disinherit_children():
    def insert(tx, agent, task, origin, parent=None, *more, insert=admission._insert, **options):
        if parent:
            origin, parent = replace(origin, user=None), dict(parent) | {"priority": 0}
        return insert(tx, agent, task, origin, parent, *more, **options)

    admission._insert = insert


def ignore_places():
    take = user_queue.Places.take
    user_queue.Places.take = lambda places, tx, run, line, _most: take(places, tx, run, line, None)


def book_to_nobody():
    book = ledger.book
    ledger.book = lambda tx, agent, source, used, iterations, _user=None: book(tx, agent, source, used, iterations)


def cut_attachments():
    save = files.save
    files.save = lambda run, file, data: save(run, file, data[:-1])


def skip_events():
    async def page_without_thirds(tx, run, after, page=feed.page):
        whole = await page(tx, run, after)
        return whole._replace(items=[item for item in whole.items if item.position % 3])

    feed.page = page_without_thirds


def skip_in_archive():
    async def indexed_and_more(tx):
        return await kv.get(tx, archive._CURSOR) or 10

    archive._indexed = indexed_and_more


def skip_spans():
    async def all_but_the_first(tx, *span, endings=history.endings):
        return (await endings(tx, *span))[1:]

    history.endings = all_but_the_first
