"""The same two folders, served over NATS by a program that imports nothing of swarm.

    python over_the_bus.py nats://127.0.0.1:4222 FOLDER ALLOWED_USER...

It keeps no state: a message's file stays until its answer is written, and a known id never makes a second run.
"""

import asyncio
import hashlib
import json
import sys
from pathlib import Path

import nats


async def answer(bus: nats.NATS, user: str, path: Path) -> str:
    id, inbox = "spool-" + hashlib.sha256(path.name.encode()).hexdigest()[:20], f"spool.{bus.new_inbox()[-12:]}"
    task = {"id": id, "prompt": path.read_text("utf-8-sig", "replace"), "session": f"spool:{user}", "reply_to": inbox}
    results = await bus.subscribe(inbox)
    while True:
        await bus.publish("swarm.task.main", json.dumps(task).encode())
        try:
            result = json.loads((await results.next_msg(timeout=30)).data)
        except TimeoutError:
            continue
        await results.unsubscribe()
        return result["output"] if result["status"] == "completed" else f"That did not work: {result['reason']}"


async def main(url: str, folder: Path, allowed: list[str]) -> None:
    bus = await nats.connect(url, max_reconnect_attempts=-1)
    (folder / "out").mkdir(parents=True, exist_ok=True)
    while True:
        for path in sorted(folder.glob("in/*.*.txt")):
            if (user := path.name.partition(".")[0]) in allowed:
                draft = (folder / "out" / path.name).with_suffix(".tmp")
                draft.write_text(await answer(bus, user, path), "utf-8")
                draft.replace(draft.with_suffix(".txt"))
            path.unlink()
        await asyncio.sleep(0.2)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], Path(sys.argv[2]), sys.argv[3:]))
