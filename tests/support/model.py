"""A scripted model behind a real HTTP server. It refuses the histories that strict providers refuse."""

import asyncio
import json
import re
import threading
from dataclasses import dataclass, field

from aiohttp import web

from tests.support.pictures import billed_size

_OWN_WORDS = re.compile(r"(?m)^\[swarm\].*|^<context>\n(?s:.*?)\n</context>\n\n")


@dataclass
class Turn:
    text: str = ""
    calls: list = field(default_factory=list)  # (name, arguments as a dict or as raw text)
    finish: str | None = None
    usage: tuple | None = None  # (input, output); by default from the sizes
    delay: float = 0
    gate: threading.Event | None = None  # the reply waits for it

    def __add__(self, other):
        return Turn(self.text + other.text, self.calls + other.calls)

    def after(self, gate_or_seconds):
        held = {"gate" if isinstance(gate_or_seconds, threading.Event) else "delay": gate_or_seconds}
        return Turn(**vars(self) | held)


@dataclass
class Raw:
    body: bytes | str
    status: int = 200
    headers: dict = field(default_factory=dict)


def say(text, **options):
    return Turn(text, **options)


def call(tool, /, **arguments):
    """A turn with one call. Add turns for several: `call(...) + call(...)`."""
    return Turn(calls=[(tool, arguments)])


@dataclass
class Request:
    raw: bytes
    headers: dict
    body: dict
    script: str | None = None  # the key of the script that answered
    turn: int = 0  # replies since the message that holds that key

    @property
    def messages(self):
        return [message | {"content": text_of(message["content"])} for message in self.body["messages"]]

    @property
    def system(self):
        return self.messages[0]["content"]

    @property
    def last(self):
        return self.messages[-1]["content"]

    @property
    def task(self):
        """The last message, without what swarm put before it."""
        return re.sub(r"\A<context>\n(?s:.*?)\n</context>\n\n", "", self.last)

    @property
    def tools(self):
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", [])]

    @property
    def results(self):
        return [message["content"] for message in self.messages if message["role"] == "tool"]


def text_of(content):
    """A message's text, which stands among parts if it has images."""
    return "\n\n".join(part["text"] for part in content if "text" in part) if isinstance(content, list) else content


def history_fault(messages):
    """Why a strict provider would refuse these messages, if it would."""
    owed, seen, previous = [], set(), "system"
    for message in messages[1:]:
        role = message["role"]
        if role == "tool":
            if not owed or message["tool_call_id"] != owed.pop(0):
                return "a stray or misplaced tool result"
        elif owed:
            return "a call without its result"
        elif role == previous or (previous == "system" and role != "user"):
            return "roles do not alternate"
        elif role == "assistant":
            owed = [each["id"] for each in message.get("tool_calls", [])]
            if message.get("tool_calls") == [] or not (owed or message["content"]):
                return "an empty assistant message"
            if seen & set(owed) or len(set(owed)) < len(owed):
                return "a call id is used twice"
            seen.update(owed)
        previous = role
    return "a call without its result" if owed else "it ends on the assistant" if previous == "assistant" else None


class ScriptedModel:
    """`model.on(key, *turns)` answers the conversation whose latest keyed user message contains `key`.

    The turn is chosen by counting replies since that message, so a script holds no state and survives restarts.
    Lines that swarm adds hold no keys. The last turn repeats.
    A turn is a `Turn`, a `Raw` response, or a function from the `Request` to either.
    """

    def __init__(self):
        self.scripts = {}
        self.requests = []
        self.refused = []
        self.errors = []  # what turns raised, of which the daemon sees only a 500
        self.in_flight = self.most_in_flight = 0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.tasks = []  # further work on its loop, which ends with it
        self.url = self.inside(self._start())

    def inside(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def on(self, key, *turns):
        self.scripts[key] = turns

    def asked(self, key):
        return [request for request in self.requests if request.script == key]

    def close(self):
        self.inside(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        if self.errors:
            raise self.errors[0]

    async def _stop(self):
        for task in self.tasks:
            task.cancel()
        await asyncio.gather(*self.tasks, return_exceptions=True)
        await self.runner.cleanup()

    async def _start(self):
        app = web.Application(client_max_size=1 << 28)
        app.router.add_post("/v1/chat/completions", self._handle)
        self.runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", 0, backlog=2048).start()
        return f"http://127.0.0.1:{self.runner.addresses[0][1]}/v1"

    async def _handle(self, http):
        raw = await http.read()
        request = Request(raw, dict(http.headers), json.loads(raw))
        if fault := history_fault(request.messages):
            self.refused.append((fault, request.messages))
            return web.json_response({"error": {"message": fault}}, status=400)
        turn = self._choose(request)
        self.requests.append(request)
        turn = self._play(turn, request)
        if isinstance(turn, Raw):
            return web.Response(body=turn.body, status=turn.status, headers=turn.headers)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            await asyncio.sleep(turn.delay)
            while turn.gate and not turn.gate.is_set():
                await asyncio.sleep(0.01)
        finally:
            self.in_flight -= 1
        return web.Response(body=_stream(turn, request), content_type="text/event-stream")

    def _play(self, turn, request):
        try:
            return turn(request) if callable(turn) else turn
        except Exception as error:
            self.errors.append(error)
            raise

    def _choose(self, request):
        for message in reversed(request.messages):
            request.turn += message["role"] == "assistant"
            text = _OWN_WORDS.sub("", message["content"]) if message["role"] == "user" else ""
            if keys := [key for key in self.scripts if key in text]:
                request.script = max(keys, key=lambda key: (text.rfind(key) + len(key), len(key)))
                turns = self.scripts[request.script]
                return turns[min(request.turn, len(turns) - 1)]
        return say("ok")


def _stream(turn, request):
    calls = [] if request.body.get("tool_choice") == "none" else turn.calls
    text = turn.text or ("Closing report." if turn.calls and not calls else "")
    deltas = [{"role": "assistant", "content": part} for part in (text[:3], text[3:])]
    for index, (name, arguments) in enumerate(calls):
        encoded = arguments if isinstance(arguments, str) else json.dumps(arguments)
        first = {"index": index, "id": f"call_{index}", "function": {"name": name, "arguments": encoded[:2]}}
        deltas += [{"tool_calls": [first]}, {"tool_calls": [{"index": index, "function": {"arguments": encoded[2:]}}]}]
    chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    finish = turn.finish or ("tool_calls" if calls else "stop")
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    read, written = turn.usage or (billed_size(request.raw) // 4, 10)
    chunks.append({"choices": [], "usage": {"prompt_tokens": read, "completion_tokens": written}})
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks).encode() + b"data: [DONE]\n\n"
