"""Hosts on one PostgreSQL database, whose transactions a test can hold open."""

import asyncio
from contextlib import asynccontextmanager

from swarm.core.budget import Wanted
from swarm.core.capacity import AgentRoom, Capacity
from swarm.core.entries import Ended, Message
from swarm.core.task import Origin, Task, new_id
from swarm.store import admission, fleet, journal, leases, results, steps
from swarm.store.base import Again
from swarm.store.steps import Reserve, Step

DONE = Ended("completed", output="done")
_EMPTY = """DO $$ DECLARE name text; BEGIN
    FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename !~ '^swarm_|^counters$'
    LOOP EXECUTE 'DELETE FROM ' || name; END LOOP;
    UPDATE counters SET value = 0;
END $$"""


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)


async def empty(sql):
    await sql.execute(_EMPTY)


def saying(text="hello", **fields):
    return Step([journal.encoded(Message(text))], **fields)


def reserving(tokens, *caps, seal=False):
    """One that seals is no plain step, so it can be held open."""
    return Reserve(Wanted(tokens - 300, 300), caps, seal)


class Host:
    def __init__(self, store):
        self.store, self.write, self.read, self.worker = store, store.write, store.read, new_id()
        self.refused = set()  # the futures of the writes that have found a lock taken
        store._gate.max_idle = 3600  # a test says when it is silent
        self.is_turned_away = False  # it has waited at the gate in vain
        conclude, cut_off = store._conclude, store._gate.cut_off_silent

        def note_wait(connection):
            self.is_turned_away = True
            return cut_off(connection)

        def note(write, result, track):
            if isinstance(result.error, Again) and result.error.track is None:
                self.refused.add(write.future)
            conclude(write, result, track)

        store._conclude, store._gate.cut_off_silent = note, note_wait

    def admit(self, id, session=None, user=None, limit=None, **fields):
        task = Task(id=id, prompt="hello", session=session, user=user, **fields)
        return self.write(admission.admit, "main", task, Origin("cli", user), (), limit)

    def claim(self, slots=10, **room):
        return self.write(leases.claim, self.worker, Capacity(slots, {"main": AgentRoom(**room)}))

    async def take(self, slots=10, **room):
        return [lease.id for lease in (await self.claim(slots, **room)).leases]

    async def start(self, id, **fields):
        await self.admit(id, **fields)
        (lease,) = (await self.claim()).leases
        return lease

    def step(self, lease, then=None, step=None):
        return self.write(steps.commit, lease, step or saying(), then)

    async def spawn(self, parent, *ids):
        for id in ids:
            task, origin = (
                Task(id=id, prompt="job", session=f"child:{id}"),
                Origin("child", parent.user, call=f"call_{id}"),
            )
            await self.write(admission.spawn, parent.id, "main", task, origin, 8, 100)
        return (await self.claim()).leases

    async def join(self):
        await self.write(leases.register, self.worker, 3600)
        await self.write(fleet.beat, self.worker, fleet.Offer(3600, ["main"], 10))

    async def status(self, id):
        return (await self.read(results.find, id))["status"]

    @asynccontextmanager
    async def holding(self, start):
        """Start a write, and keep its transaction open, just before the commit, for the length of the block."""
        reached, released = asyncio.Event(), asyncio.Event()

        def pausing(commit):
            async def pause(*arguments):
                if not reached.is_set():
                    reached.set()
                    await released.wait()
                return await commit(*arguments)

            return pause

        for writer in self.store._writing.all:
            writer.commit = pausing(writer.commit)
        future = start()
        await until(lambda: reached.is_set() or future.done())
        assert not future.done(), future
        try:
            yield future
        finally:
            released.set()
            await asyncio.wait([future])

    async def is_held_up(self, future):
        """Whether a write finds a lock taken, and does not go through."""
        await until(lambda: future.done() or future in self.refused)
        return not future.done()
