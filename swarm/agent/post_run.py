"""A side call on behalf of a run that has ended. It counts toward that run's tokens and cost, and the day's."""

import asyncio

from swarm.agent import caps
from swarm.agent.outages import Unanswered
from swarm.agent.run import Harness, Outcome, Run, Stop
from swarm.agent.side_calls import side_call
from swarm.core.conversation import Conversation
from swarm.core.waits import Wait
from swarm.store import leases, results, steps
from swarm.store.steps import Committed, Park, Reserve, Step


class _EndedRun(Run):
    """It holds no lease, so it commits what it spends and nothing to the journal."""

    async def commit(self, then: Reserve | Outcome | None = None) -> Committed:
        assert then is None or isinstance(then, Reserve)
        step, self.step = self.step, Step()
        return await self.store.write(steps.commit_after_end, self.lease, self.harness.worker, step, then, retry=True)

    def stop_if_draining(self) -> None:
        """There is no slot to hand back."""


async def post_run_call(harness: Harness, id: str, purpose: str, system: str, text: str) -> str | None:
    """Ask the run's model. `None` if a cap leaves no room. Raises `Unanswered`."""
    lease = await harness.store.write(leases.lease_of, await harness.store.read(results.find, id))
    run = _EndedRun(harness, lease, Conversation())
    try:
        answer = await _call_within_budget(run, purpose, system, text)
    except Unanswered:
        await run.commit()
        raise
    finally:
        harness.providers.forget(id, has_ended=True)
    await run.commit()
    return answer


async def _call_within_budget(run: Run, purpose: str, system: str, text: str) -> str | None:
    while True:
        try:
            return (await side_call(run, purpose, system, text, required=False)).text
        except Stop as stop:
            if not (isinstance(park := stop.outcome, Park) and park.hold is Wait.RESERVATIONS):
                return None
        await asyncio.sleep(caps.POLL_SECONDS)
