"""The floor: a bare loop that streams its replies and syncs to SQLite twice an iteration, with group commit.

With `BENCHMARK_FILES` its tool reads a file from that folder, on a pool's thread. A read has no effect to guard, so the
reply that asks for one waits for the next sync, which leaves one an iteration.
"""

import asyncio
import os
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import aiohttp
import orjson
import uvloop
from protocol import obey, record

FILES = os.environ.get("BENCHMARK_FILES")
NAME, ARGUMENT, TYPE = ("read_file", "path", "string") if FILES else ("lookup", "n", "integer")
PARAMETERS = {"type": "object", "properties": {ARGUMENT: {"type": TYPE}}, "required": [ARGUMENT]}
TOOLS = [{"type": "function", "function": {"name": NAME, "description": "Look up.", "parameters": PARAMETERS}}]


class Log:
    def __init__(self, path: str) -> None:
        self.database = sqlite3.connect(path, check_same_thread=False)
        self.database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "CREATE TABLE IF NOT EXISTS log (run TEXT, message BLOB)"
        )
        self.thread = ThreadPoolExecutor(1)
        self.waiting = []
        self.writer = None

    def add(self, run: str, messages: list[dict]) -> asyncio.Future:
        rows = [(run, orjson.dumps(message)) for message in messages]
        self.waiting.append((rows, done := asyncio.get_running_loop().create_future()))
        self.writer = self.writer or asyncio.create_task(self.drain())
        return done

    async def drain(self) -> None:
        while self.waiting:
            group, self.waiting = self.waiting, []
            rows = [row for own, _ in group for row in own]
            await asyncio.get_running_loop().run_in_executor(self.thread, self.write, rows)
            for _, done in group:
                done.set_result(None)
        self.writer = None

    def write(self, rows: list) -> None:
        with self.database:
            self.database.executemany("INSERT INTO log VALUES (?, ?)", rows)


async def ask(session: aiohttp.ClientSession, url: str, messages: list) -> dict:
    body = orjson.dumps({"model": "mock", "stream": True, "messages": messages, "tools": TOOLS})
    message = {}
    async with session.post(url, data=body, headers={"Content-Type": "application/json"}) as response:
        async for line in response.content:
            if line.startswith(b"data: {"):
                for choice in orjson.loads(line[6:])["choices"]:
                    message |= choice["delta"]
    return message


async def read_file(path: str) -> str:
    return await asyncio.to_thread(Path(FILES, path).read_text)


async def main(url: str, folder: str) -> None:
    log, tool = Log(f"{folder}/floor.db"), read_file if FILES else record

    async def run(prompt: str, id: str) -> str:
        messages = [{"role": "user", "content": prompt}]
        while True:
            await log.add(id, messages[-2:] if FILES else messages[-1:])
            messages.append(reply := await ask(session, f"{url}/chat/completions", messages))
            if not (FILES and reply.get("tool_calls")):
                await log.add(id, [reply])
            if not reply.get("tool_calls"):
                return reply["content"]
            for call in reply["tool_calls"]:
                result = await tool(**orjson.loads(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout(3600)
    ) as session:
        await obey(run)


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
