"""A chat platform made of two folders, as many SMS gateways are.

A message is a file `in/<user>.<id>.txt`, and each part of a reply a file `out/<user>.<key>.txt`.
"""

import asyncio
import math
from pathlib import Path

from swarm import Incoming, Platform, Styled


class Spool(Platform):
    needs = ("folder",)
    key_seconds = math.inf  # a part that is sent again replaces its own file

    @property
    def folder(self) -> Path:
        return Path(self.settings.options["folder"])

    async def listen(self) -> None:
        for name in ("in", "out"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        self.port.connected()
        while True:
            for path in sorted(self.folder.glob("in/*.*.txt")):
                user, text = path.name.partition(".")[0], path.read_text("utf-8-sig", "replace")
                await self.port.receive([Incoming(id=path.name, chat=user, user=user, text=text)])
                path.unlink()  # the acknowledgement, now that the message is stored
            await asyncio.sleep(0.2)

    def fits(self, text: Styled) -> bool:
        return len(text.plain) <= 1000

    async def send(self, chat: str, text: Styled, key: str) -> None:
        draft = self.folder / "out" / f"{chat}.{key}.tmp"
        draft.write_text(text.plain, "utf-8")
        draft.replace(draft.with_suffix(".txt"))
