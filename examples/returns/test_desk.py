"""Run with pytest and pytest-asyncio. They need no broker, no model and no key."""

import runpy
from pathlib import Path

import pytest

from swarm.testing import ScriptedModel, Simulation, context

HERE = Path(__file__).parent
TICKET = "The boots of order 4471 are too small."


def desk():
    return Simulation(HERE / "agents.yaml", model=ScriptedModel({"kind": "return", "order": 4471}))


@pytest.mark.asyncio
async def test_a_parcel_that_comes_back_whole_is_refunded_once_a_person_approves():
    async with desk() as swarm:
        id = await swarm.submit(TICKET)
        await swarm.advance("3d")
        await swarm.signal(id, "parcel", {"state": "whole"})
        await swarm.settle()
        assert not (swarm.workspace() / "refunds").exists()
        await swarm.approve(id)
        assert (await swarm.wait(id)).output == "Refunded 59.90 on order 4471."


@pytest.mark.asyncio
async def test_a_parcel_that_never_comes_goes_to_a_person():
    async with desk() as swarm:
        id = await swarm.submit(TICKET)
        await swarm.advance("13d")
        assert (await swarm.show(id)).waiting_for.reason == "signal"
        await swarm.advance("1d")
        assert (await swarm.show(id)).output == "Handed over."


@pytest.mark.asyncio
async def test_a_crash_in_the_refund_pays_once_and_has_a_person_look():
    async with desk() as swarm:
        swarm.crash(after="refund")
        id = await swarm.submit(TICKET)
        await swarm.signal(id, "parcel", {"state": "whole"})
        await swarm.settle()
        await swarm.approve(id)
        assert (await swarm.wait(id)).output == "Handed over."
        assert (swarm.workspace() / "refunds").read_text() == f"{id} 59.90\n"


def test_a_repeated_call_sends_one_label(tmp_path):
    send_label = runpy.run_path(str(HERE / "shop.py"))["send_label"]
    for _ in range(2):
        assert send_label(context(tmp_path), order=4471).name == "parcel"
    assert len(list((tmp_path / "labels").iterdir())) == 1
