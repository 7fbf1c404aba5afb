import asyncio
import threading
from contextvars import ContextVar
from unittest.mock import patch

from swarm.core.threads import in_own_thread


async def test_calls_never_wait_for_each_other_and_each_sees_its_callers_context():
    name = ContextVar("name")

    async def call(given, everybody):
        name.set(given)
        return await in_own_thread(lambda: (everybody.wait(60), name.get())[1])

    for count in (1, 20, 20):  # later calls find spare threads
        everybody = threading.Barrier(count)
        assert await asyncio.gather(*(call(number, everybody) for number in range(count))) == list(range(count))


async def test_a_call_that_ends_after_its_caller_has_left_is_dropped_quietly():
    troubles, go_on, loop = [], threading.Event(), asyncio.get_running_loop()
    loop.set_exception_handler(lambda _, context: troubles.append(context))
    in_own_thread(go_on.wait, 60).cancel()
    handed_over, hand_over = asyncio.Event(), loop.call_soon_threadsafe
    with patch.object(loop, "call_soon_threadsafe", lambda work: (hand_over(work), hand_over(handed_over.set))):
        go_on.set()
        await handed_over.wait()
    assert not troubles
