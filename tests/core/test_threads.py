import asyncio
import threading
from contextvars import ContextVar

from swarm.core.threads import in_own_thread


async def test_calls_never_wait_for_each_other_and_each_sees_its_callers_context():
    name = ContextVar("name")

    async def call(given, everybody):
        name.set(given)
        return await in_own_thread(lambda: (everybody.wait(60), name.get())[1])

    for count in (1, 20, 20):  # later calls find spare threads
        everybody = threading.Barrier(count)
        assert await asyncio.gather(*(call(number, everybody) for number in range(count))) == list(range(count))
