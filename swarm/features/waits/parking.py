"""How a call that returns `Sleep` or `WaitFor` parks its run, and what becomes of the calls after it."""

from dataclasses import replace
from functools import partial

from swarm.agent.hooks import Refusal
from swarm.agent.run import Run
from swarm.core.conversation import OpenCall
from swarm.core.text import clip, valid
from swarm.core.waits import ASLEEP, Wait
from swarm.features.waits import queries
from swarm.features.waits.queries import UNMET, Wanted
from swarm.features.waits.values import Sleep, WaitFor
from swarm.store.steps import Park
from swarm.tools.registry import Pending, Tool
from swarm.tools.signature import Arguments


def begin_wait(run: Run, call: OpenCall, value: object) -> object:
    if not isinstance(value, Sleep | WaitFor):
        return value
    lease, limit = run.lease, run.config.limits.kept_output_chars
    name, until = (value.name, None) if isinstance(value, WaitFor) else (None, value.instant(run.zone))
    note = clip(run.harness.mask(valid(str(value.note))), limit, "limits.kept_output_chars")
    wanted = Wanted(
        lease.id, call.call.id, lease.root, lease.resumes, _caller(call), name, value.length, note, run.timezone
    )
    run.on_commit(queries.begin, wanted, until)
    return Pending(Wait.SIGNAL, name) if name else Pending(Wait.SLEEP)


def _caller(call: OpenCall) -> queries.Caller:
    return "plan" if call.by else "graph" if call.step else "model"


async def settle_or_set_alarm(run: Run, park: Park) -> Park:
    """A run that is woken tries to park again, and that step ends the waits that are over."""
    lease, waits = run.lease, [call.waiting for call in run.conversation.open_calls if call.waiting]
    is_asleep = any(each.on in ASLEEP for each in waits)
    if is_asleep:
        run.on_commit(queries.settle, lease.root)
    if waits and run.conversation.steered:
        run.on_commit(queries.make_way_for_steer, lease.id, [each.ref for each in waits if each.on is Wait.CHILD])
    if not is_asleep:
        return park
    run.on_commit(queries.make_way_for_chat, lease.root)
    return replace(park, alarm=partial(queries.first_due, run=lease.id, resumes=lease.resumes))


def refuse_after_unmet_wait(run: Run, call: OpenCall, tool: Tool, arguments: Arguments) -> Refusal | None:
    """A model that writes "wait for the parcel" and "refund" in one turn means them in that order."""
    for each in () if call.step else run.conversation.turn.values():
        if each.waiting and each.waiting.on in ASLEEP and each.result and each.result.text.startswith(UNMET):
            return Refusal("this call was not run, as the wait before it ended unmet. Call it again if it is due.")
    return None
