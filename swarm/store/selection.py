"""What runs next. A claim reads only the front of each line, so its cost does not grow with the backlog."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from swarm.core.budget import Contended, Reached, calls_that_fit
from swarm.core.capacity import Capacity, CapRoom
from swarm.core.periods import renewal
from swarm.core.turns import Line, Passed, Ready, Turns
from swarm.core.waits import AT_CAP, DESCRIPTIONS, Hold, Wait
from swarm.store import keys, kv, ledger, queue, user_queue
from swarm.store.base import Row, Tx, marks

_TURNS = "queue:turns"
_UNMEASURED_STARTS = 16  # under a daily or monthly cap, until a request has shown how much one takes


@dataclass(slots=True)
class Selection:
    runs: list[tuple[str, Line]] = field(default_factory=list)
    holds: dict[Line, Hold] = field(default_factory=dict)  # of the lines that more than a slot keeps waiting
    is_partial: bool = False  # it had room for runs that other transactions had locked


@dataclass(frozen=True, slots=True)
class _Need:
    """Room for so many runs in something that several lines may share."""

    shared: tuple[str, str]
    room: int
    hold: Hold


async def select(tx: Tx, worker: str, capacity: Capacity) -> Selection:
    pinned = worker if capacity.pinned_only else ""
    found = [line for line in await lines(tx, pinned) if line.agent in capacity.agents]
    free = await _lock_places(tx, capacity, found)
    needs = dict(zip(free, await tx.each(lambda tx, line: _needs(tx, worker, capacity, line), free), strict=True))
    fronts = await _fronts(tx, pinned, capacity, needs)
    stored = await kv.get(tx, _TURNS) or {"agents": [], "passed": {}}
    passed = {line.key: Passed(*stored["passed"][line.key]) for line in found if line.key in stored["passed"]}
    turns, selection, taken = Turns(stored["agents"], passed), Selection(), Counter[tuple[str, str]]()
    places = user_queue.Places()

    def lacking(line: Line) -> Hold | None:
        return next((need.hold for need in needs[line] if taken[need.shared] >= need.room), None)

    while len(selection.runs) < capacity.slots:
        if not (firsts := {line: front[0]["seq"] for line, front in fronts.items() if front and not lacking(line)}):
            break
        line = turns.choose(firsts, tx.now)
        if await places.take(tx, run := fronts[line].popleft(), line, capacity.agents[line.agent].per_user):
            selection.runs.append((run["id"], line))
            taken.update(need.shared for need in needs[line])
    state = {"agents": turns.agents, "passed": {key: list(each) for key, each in passed.items()}}
    if state != stored and await tx.try_lock(keys.TURNS):  # of two claims at once, one's turns are remembered
        await kv.put(tx, _TURNS, state)
    selection.holds = {line: hold for line, front in fronts.items() if front and (hold := lacking(line))}
    if not tx.is_alone and len(selection.runs) < capacity.slots:
        emptied = [line for line, front in fronts.items() if not front]
        selection.is_partial = free != found or await _has_others(tx, pinned, emptied, selection)
    return selection


async def lines(tx: Tx, pinned: str = "") -> list[Line]:
    """The lines that have runs, found by one step through the index for each."""
    sql = f"""SELECT {queue.LINE} FROM runs WHERE {queue.CLAIMABLE} AND ({queue.LINE}) >= ({marks(Line._fields)})
              ORDER BY {queue.LINE} LIMIT 1"""
    found, start = [], Line(-1, 0, "", "", 0)
    while row := await tx.one(sql, pinned, *start):
        found.append(line := Line(*row))
        start = line._replace(priority=line.priority + 1)
    return found


async def front(tx: Tx, pinned: str, line: Line, most: int, order: str = "ASC", lock: str = "") -> Sequence[Row]:
    sql = f"SELECT seq, id, user_id FROM runs WHERE {queue.IN_LINE} ORDER BY turn {order}, seq {order} LIMIT ? {lock}"
    return await tx.all(sql, pinned, *line, most)


async def _lock_places(tx: Tx, capacity: Capacity, found: list[Line]) -> list[Line]:
    """The lines, less those whose agent's places another claim is giving out."""
    limited = {name for name, agent in capacity.agents.items() if agent.concurrent or agent.per_user}
    needed = {line: keys.places(line.agent) for line in found if line.agent in limited and not line.placed}
    locked = await tx.try_lock(*needed.values())
    return [line for line in found if line not in needed or needed[line] in locked]


async def _has_others(tx: Tx, pinned: str, among: list[Line], selection: Selection) -> bool:
    chosen = {id for id, _ in selection.runs}
    fronts = await tx.each(lambda tx, line: front(tx, pinned, line, len(chosen) + 1), among)
    return any(run["id"] not in chosen for runs in fronts for run in runs)


async def _fronts(tx: Tx, pinned: str, capacity: Capacity, needs: dict[Line, list[_Need]]) -> dict[Line, deque[Row]]:
    """As many of each line as could go, locked, and one more to show whether any is left."""
    room = {line: max(0, min([capacity.slots, *(need.room for need in each)])) for line, each in needs.items()}

    async def locked_front(tx: Tx, line: Line) -> deque[Row]:
        return deque(await front(tx, pinned, line, room[line] + 1, lock=tx.skip_locked if room[line] else ""))

    fronts = dict(zip(room, await tx.each(locked_front, room), strict=True))
    for model in {model.name: model for model in capacity.models.values()}.values():
        if model.tried is not None:
            rivals = [line for line, each in needs.items() if room[line] and _is_among(("model", model.name), each)]
            if probe := await _least_tried(tx, pinned, rivals, model.tried):
                for line in rivals:
                    fronts[line] = deque([probe[0], *fronts[line]]) if line == probe[1] else fronts[line]
                    needs[line] += [] if line == probe[1] else [_Need(("probe", ""), 0, model.hold)]
    return fronts


def _is_among(shared: tuple[str, str], needs: list[_Need]) -> bool:
    return any(need.shared == shared for need in needs)


async def _least_tried(tx: Tx, pinned: str, rivals: list[Line], tried: Sequence[str]) -> tuple[Row, Line] | None:
    order = {run: index for index, run in enumerate(tried)}
    most = len(tried) + 1
    backs = [(row, line) for line in rivals for row in await front(tx, pinned, line, most, "DESC", tx.skip_locked)]
    return min(backs, key=lambda each: (order.get(each[0]["id"], -1), -each[0]["seq"]), default=None)


async def _needs(tx: Tx, worker: str, capacity: Capacity, line: Line) -> list[_Need]:
    """What a run of this line needs room in. If several lack room, users are told of the first."""
    agent, needs = capacity.agents[line.agent], []
    if line.ready == Ready.QUARANTINED:
        busy = await tx.value("SELECT count(*) FROM runs WHERE worker = ? AND quarantined = 1", worker)
        needs.append(_Need(("quarantine", ""), 1 - busy, Hold(Wait.SLOT, "another run that is in quarantine")))
    if agent.hold and line.ready == Ready.NEW:
        needs.append(_Need(("feature", line.agent), 0, agent.hold))
    if agent.renewing and line.needs_model:
        needs.append(await _under_renewing_caps(tx, line, agent.renewing, capacity.slots))
    if line.needs_model and (model := capacity.model_for(line)):
        needs.append(_Need(("model", model.name), model.at(line.priority), model.hold))
    if agent.concurrent and not line.placed:
        busy = await tx.value("SELECT count(*) FROM runs WHERE placed = 1 AND depth = 0 AND agent = ?", line.agent)
        hold = Hold(Wait.BUSY_AGENT, f"its agent's other runs (agents.{line.agent}.concurrent is {agent.concurrent})")
        needs.append(_Need(("agent", line.agent), agent.concurrent - busy, hold))
    return needs


async def _under_renewing_caps(tx: Tx, line: Line, renewing: CapRoom, slots: int) -> _Need:
    room, hold = _UNMEASURED_STARTS, Hold(Wait.RESERVATIONS, DESCRIPTIONS[Wait.RESERVATIONS])
    if renewing.typical:
        accounts = await ledger.accounts(tx, line.agent, renewing.caps)
        room, verdict = calls_that_fit(renewing.typical, accounts, renewing.starting + slots + 1)
        if isinstance(verdict, Reached) and renewing.closed and line.ready == Ready.NEW:
            cap, reason = verdict.cap, AT_CAP[verdict.cap.scope]
            detail = f"{DESCRIPTIONS[reason]} ({cap.name} is {cap.limit:.15g})"
            hold = Hold(reason, detail, renewal(cap.scope, tx.now) - tx.now)
        elif not isinstance(verdict, Contended):
            room = max(room, 1)  # a smaller task may fit, and a run that has begun must learn that it does not
    return _Need(("caps", line.agent), room - renewing.starting, hold)
