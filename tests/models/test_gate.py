import asyncio

import pytest

from swarm.config.models import Model
from swarm.models.gate import Gate, TurnedBack


@pytest.fixture
def full():
    gate = Gate("m", Model(concurrent=1), lambda: None)
    return gate, gate.enter_at_once("first", 0, 1)


async def waiting(gate, priority):
    task = asyncio.create_task(gate.enter(priority, 1))
    await asyncio.sleep(0)
    return task


async def test_higher_priorities_go_first_but_not_for_ever(full):
    gate, sent = full
    low = await waiting(gate, -10)
    for _ in range(9):
        high = await waiting(gate, 10)
        gate.leave(sent, 1)
        sent = await high
    high = await waiting(gate, 10)
    gate.leave(sent, 1)
    assert await low and not high.done()
    gate.turn_back()
    with pytest.raises(TurnedBack):
        await high


@pytest.mark.parametrize("was_granted", [False, True])
async def test_a_cancelled_wait_passes_its_turn_on(full, was_granted):
    gate, sent = full
    cancelled, next_one = await waiting(gate, 0), await waiting(gate, 0)
    was_granted or cancelled.cancel()
    gate.leave(sent, 1)
    cancelled.cancel()
    gate.leave(await next_one, 1)
    assert gate.in_flight == 0
