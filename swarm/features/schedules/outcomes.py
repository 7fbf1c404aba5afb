"""What a schedule learns from how its runs ended: to back off, to pause, and what it has reported."""

from swarm.config.schedules import Failures, Heartbeat, Timed
from swarm.core.backoff import backoff
from swarm.core.silence import is_silent, without_token
from swarm.core.text import clip, excerpt
from swarm.features.schedules import queries
from swarm.features.schedules.queries import State
from swarm.store import journal, outbox
from swarm.store.base import Row, Tx, concurrent

_NEEDS_A_PERSON = ("key", "billing")


@concurrent(queries.TRACK)
async def settle(tx: Tx, name: str, settings: Timed) -> State:
    """Record each run that has ended, once, and release the next one that waits."""
    await tx.lock(f"schedule {name}")  # its state and its ticks
    state = await queries.find(tx, name)
    assert state is not None
    if ended := await queries.endings(tx, name):
        for ending in ended:
            await _record_ending(tx, state, settings, ending)
        await queries.release_next(tx, name)
        await queries.save(tx, state)
    return state


async def count_failure(tx: Tx, state: State, policy: Failures, reason: str) -> None:
    state.failures += 1
    if state.failures < policy.after:
        return
    if not state.not_before:
        text = f"has failed {state.failures} times in a row (failures.after) and backs off. The last: {reason}"
        await _alert(tx, state, text)
    state.not_before = tx.now + backoff(state.failures - policy.after + 1, policy.backoff, policy.longest)


async def _record_ending(tx: Tx, state: State, settings: Timed, ending: Row) -> None:
    status, reason = ending["status"], ending["reason"] and excerpt(ending["reason"], 500)
    if status == "completed":
        state.failures, state.not_before, state.checked = 0, 0.0, ending["checked"]
        if is_silent(output := ending["output"] or ""):
            status = "silent"
        elif isinstance(settings, Heartbeat):
            state.report = clip(without_token(output, state.name), settings.note_chars, "note_chars")
            state.reported = ending["finished"]
            state.report_sources = " ".join(await journal.untrusted_sources(tx, ending["run"]))
    elif ending["cause"] in _NEEDS_A_PERSON:
        await _pause(tx, state, ending["cause"], reason)
    elif status != "cancelled":
        await count_failure(tx, state, settings.failures, reason or status)
    await queries.close_tick(tx, ending["tick"], status, reason)


async def _pause(tx: Tx, state: State, cause: str, reason: str) -> None:
    if state.paused:
        return
    if state.next_at is None:
        await _alert(tx, state, f"failed with a {cause} error, and has no more slots: {reason}")
        return
    state.paused = f"{cause} error"
    advice = f"Mend that, then run `swarm schedule resume {state.name}`."
    await _alert(tx, state, f"is paused by a {cause} error ({reason}). {advice}")


async def _alert(tx: Tx, state: State, text: str) -> None:
    await outbox.alert(tx, f"schedule:{state.name}", f"Schedule {state.name} {text}")
