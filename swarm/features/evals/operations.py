"""Turning a past run into a case."""

import base64

from swarm.core.entries import Forked, Imported, Message
from swarm.core.errors import Conflict
from swarm.core.text import Json
from swarm.daemon.ops import op
from swarm.daemon.ops.context import OpContext
from swarm.features.evals.recording import NOT_RECORDED, MadeCall, calls_of
from swarm.store import files, journal, results
from swarm.store.base import Tx

_OF_A_TASK = {"prompt", "budget", "tools", "output_schema", "metadata", "tree"}


@op("case")
async def case(context: OpContext, id: str) -> Json:
    """The `case`, and `notes` on what the run had that it lacks."""
    return await context.store.read(_case, id)


async def _case(tx: Tx, id: str) -> Json:
    row = await results.find(tx, id)
    if row["finished"] is None:
        raise Conflict(f"Run {id} is {row['status']}. Save it once it has ended.")
    given, origin = await results.task_of(tx, id)
    task = given.model_dump(include=_OF_A_TASK, exclude_none=True)
    task |= {"user": row["user_id"]} if row["user_id"] else {}
    for file in origin.files:
        data = base64.b64encode(await files.read(tx, file.sha256)).decode()
        task.setdefault("attachments", []).append({"name": file.name, "media_type": file.media_type, "data": data})
    calls = await calls_of(tx, [each["id"] for each in await results.subtree(tx, row)])
    calls = [call for call in calls if call.fault not in ("invalid", "skipped")]
    saved = {
        "name": id,
        "agent": row["agent"],
        "task": task if len(task) > 1 else task["prompt"],
        "expect": {"status": row["status"], "calls": [call.tool for call in calls if call.run == id]},
        "recorded": [_recorded(call) for call in calls if call.result and call.tool not in NOT_RECORDED],
    }
    return {"case": saved, "notes": _lost(id, await journal.lines_of_run(tx, id), calls)}


def _recorded(call: MadeCall) -> Json:
    result = call.result
    assert result is not None
    data = result.data and {"output": result.whole} | result.data if result.cut else result.data
    fields = {"result": result.whole or result.text, "fault": result.fault, "data": data}
    return {"tool": call.tool, "arguments": call.arguments} | {name: each for name, each in fields.items() if each}


def _lost(id: str, lines: list[journal.Line], calls: list[MadeCall]) -> list[str]:
    own = [line.entry for line in lines if line.run == id]
    had_history = any(line.run != id for line in lines[:1]) or any(isinstance(each, Forked | Imported) for each in own)
    had = {
        "earlier messages in its session": had_history,
        "steers": any(isinstance(each, Message) and each.kind == "steer" for each in own),
        "images in its results": any(call.result and call.result.images for call in calls),
    }
    return [f"The run had {what}, which the case lacks." for what, is_so in had.items() if is_so]
