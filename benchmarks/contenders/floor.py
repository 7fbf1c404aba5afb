"""The floor: a bare loop that streams its replies and syncs to SQLite twice an iteration, with group commit."""

import asyncio
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import orjson
import uvloop
from protocol import obey, record

PARAMETERS = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
TOOLS = [{"type": "function", "function": {"name": "lookup", "description": "Look up.", "parameters": PARAMETERS}}]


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

    def add(self, run: str, message: dict) -> asyncio.Future:
        self.waiting.append(((run, orjson.dumps(message)), done := asyncio.get_running_loop().create_future()))
        self.writer = self.writer or asyncio.create_task(self.drain())
        return done

    async def drain(self) -> None:
        while self.waiting:
            group, self.waiting = self.waiting, []
            await asyncio.get_running_loop().run_in_executor(self.thread, self.write, [row for row, _ in group])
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


async def main(url: str, folder: str) -> None:
    log = Log(f"{folder}/floor.db")

    async def run(prompt: str, id: str) -> str:
        messages = [{"role": "user", "content": prompt}]
        while True:
            await log.add(id, messages[-1])
            messages.append(reply := await ask(session, f"{url}/chat/completions", messages))
            await log.add(id, reply)
            if not reply.get("tool_calls"):
                return reply["content"]
            for call in reply["tool_calls"]:
                result = await record(**orjson.loads(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout(3600)
    ) as session:
        await obey(run)


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
