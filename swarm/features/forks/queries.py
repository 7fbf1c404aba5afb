"""Finding what an iteration saw, and storing a run whose session begins with that."""

from dataclasses import dataclass

from swarm.core.conversation import Conversation
from swarm.core.entries import Entry, FailedRequest, Forked, Reply
from swarm.core.errors import Conflict, NotFound
from swarm.core.task import Origin, Task
from swarm.daemon.intake import Intake
from swarm.store import files, journal, results
from swarm.store.base import Tx
from swarm.store.journal import Line


@dataclass(frozen=True, slots=True)
class Point:
    forked: Forked
    state: list[Entry]  # what the session knew besides its messages
    images: set[str]  # by their hashes
    detached: list[str]  # background children that had yet to answer


async def find_point(tx: Tx, run: str, iteration: int | None) -> Point:
    row, lines = await results.find(tx, run), await journal.lines_of_run(tx, run)
    if not (asked := _requests(lines, run)):
        fork_a_child = " Fork one of its children." if row["children"] else ""
        raise NotFound(f"Run {run} has asked no model, so it has no iteration.{fork_a_child}")
    if (iteration := iteration or len(asked)) not in asked:
        raise NotFound(f"Run {run} has no iteration {iteration}. A model was asked for iterations 1 to {len(asked)}.")
    conversation = Conversation(line.entry for line in lines[: asked[iteration]])
    session = await journal.session_id(tx, row["agent"], row["session"])
    forked = conversation.forked(run, iteration, session or 0, lines[asked[iteration]].id)
    images = {image.sha256 for each in conversation.messages if not isinstance(each, Reply) for image in each.images}
    return Point(forked, conversation.inherited(), images, sorted(conversation.progress.detached))


def _requests(lines: list[Line], run: str) -> dict[int, int]:
    """By iteration, the place of its reply or else of its last failure."""
    places, replies = {}, 0
    for place, (_, owner, _, entry) in enumerate(lines):
        if owner == run and isinstance(entry, Reply | FailedRequest) and entry.purpose == "turn":
            places[replies + 1] = place
            replies += isinstance(entry, Reply)
    return places


async def admit(
    tx: Tx, intake: Intake, agent: str, task: Task, origin: Origin, point: Point, message: Task | None
) -> None:
    id = str(task.id)
    if await results.exists(tx, id):
        await _require_same(tx, id, origin, point.forked)
        return
    await intake.admit(tx, agent, task, origin)
    row = await results.find(tx, id)
    if row["ticket"] > 1 or await journal.session_id(tx, agent, row["session"]):
        raise Conflict(f"A fork's session has its id, and {id!r} is one that exists. Give it another id.")
    session = await journal.start_session(tx, agent, row["session"])
    await journal.append(tx, session, id, [journal.encoded(each) for each in (*point.state, point.forked)])
    await files.share(tx, id, sorted(point.images))
    if message:
        await intake.steer(tx, id, message)


async def _require_same(tx: Tx, id: str, origin: Origin, wanted: Forked) -> None:
    row, (_, known) = await results.find(tx, id), await results.task_of(tx, id)
    made = await journal.fork_of(tx, await journal.session_id(tx, row["agent"], row["session"]) or 0)
    if not made or (made.position, known.source, known.model) != (wanted.position, origin.source, origin.model):
        raise Conflict(f"The id {id!r} belongs to another run. Give this fork a new id.")
