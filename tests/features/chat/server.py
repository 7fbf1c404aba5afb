"""What the stand-ins for chat platforms share: a loopback server on a thread, and faults to order."""

import asyncio
import itertools
import threading
from collections import deque
from dataclasses import dataclass

from aiohttp import web

from tests.support.waiting import eventually


def utf16(text):
    return len(text.encode("utf-16-le")) // 2


def uploaded(field):
    with field.file as file:
        return field.filename, file.read()


@dataclass
class Post:
    chat: str
    text: str  # as a reader sees it
    sent: dict
    file: tuple | None = None  # its name and its bytes


class Server:
    """`faults` befall the next posts: a response, "drop" (take it, then hang up), "hang" (take it, never answer)."""

    def __init__(self):
        self.posts, self.typing, self.refused, self.files, self.faults = [], [], [], {}, deque()
        self.edits, self.reacted = [], []  # each a message's id, and its new text or the reaction
        self.attempts = self.downloads = 0
        self.holds_files = False
        self.numbers = itertools.count(1000)
        self._read = 0
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()
        self.url = self.run(self._start())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.run(self._runner.cleanup())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(60)

    def next(self):
        """Wait for the first post that the test has not read."""
        post = eventually(lambda: self.posts[self._read :], 30)[0]
        self._read += 1
        return post

    def until(self, words):
        """The unread posts up to one that has these words."""
        posts = [self.next()]
        while words not in posts[-1].text:
            posts.append(self.next())
        return posts

    def ask(self, text, **how):
        self.write(text, **how)
        return self.next().text

    @property
    def texts(self):
        return [post.text for post in self.posts]

    async def take(self, request, post, answer):
        self.attempts += 1
        fault = self.faults.popleft() if self.faults else None
        if isinstance(fault, web.Response):
            return fault
        self.posts.append(post)
        if fault == "drop":
            request.transport.abort()
        elif fault == "hang":
            await asyncio.Event().wait()
        return answer

    async def _download(self, request):
        self.downloads += 1
        while self.holds_files:
            await asyncio.sleep(0.01)
        return web.Response(body=self.files[request.match_info["file"]])

    async def _start(self):
        app = web.Application(client_max_size=1 << 26)
        app.add_routes(self.routes())
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}"
