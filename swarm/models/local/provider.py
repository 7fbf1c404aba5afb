"""Manages the process that holds a local model, and sends it one request at a time."""

import asyncio
import logging
import os
import sys
from asyncio.subprocess import PIPE
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import orjson

from swarm.config.extras import needs_extra
from swarm.config.models import Model
from swarm.core.entries import Reply, Target, Tokens
from swarm.core.text import Json, estimate_tokens, excerpt, valid
from swarm.models.base import REVISION, ModelError, OnText
from swarm.models.images import Body, whole
from swarm.models.local.prompt import Prompt, build_prompt, may_be_calls, read_calls
from swarm.models.quota import Quota

log = logging.getLogger(__name__)

SECONDS_PER_TOKEN = 2  # added to `timeout` before the first word, as the model is silent while it reads
_FOR_PYTHON = {"PATH", "HOME", "TMPDIR", "LANG", "LC_ALL", "XDG_CACHE_HOME", "PYTHONPATH"}
_FOR_THE_ENGINE = {"LD_LIBRARY_PATH", "RAYON_NUM_THREADS", "CUDA_VISIBLE_DEVICES"}
_FOR_THE_HUB = {"SSL_CERT_FILE", "SSL_CERT_DIR", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"}


def missing_extra() -> str | None:
    """What to tell the user, if the libraries that run local models are not installed."""
    if find_spec("mistralrs") and find_spec("huggingface_hub"):
        return None
    return needs_extra("A local model", "local")


class LocalModel:
    """The worker starts with the first request, and again with the next one after it has died."""

    def __init__(self, name: str, model: Model) -> None:
        self.target = Target(name, "local", model.model, revision=REVISION)
        self.quota: Quota | None = None
        self._model = model
        self._turn = asyncio.Lock()
        self._worker: _Worker | None = None

    async def complete(self, body: Body, on_text: OnText) -> Reply:
        prompt = build_prompt(orjson.loads(await whole(body)))
        async with self._turn:
            try:
                return await self._reply(await self._loaded(), prompt, on_text)
            except BaseException:
                # Only its death stops the engine while it reads a prompt, and no later run may get this one's reply.
                if self._worker and self._worker.busy:
                    await self.close()
                raise

    async def window(self) -> None:
        return None

    async def close(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            await worker.kill()

    async def _loaded(self) -> "_Worker":
        if self._worker and self._worker.alive:
            return self._worker
        await self.close()
        if problem := missing_extra():
            raise ModelError("request", problem, advice="Or name another model under `models`, or set an API key")
        self._worker = worker = await _Worker.start(self._model.model)
        while "note" in (message := await worker.receive(None)):
            log.info("%s", message["note"])
        if "error" in message:
            raise _failure(message)
        log.info("The model is loaded. On a CPU its first reply can take a minute or more.")
        return worker

    async def _reply(self, worker: "_Worker", prompt: Prompt, on_text: OnText) -> Reply:
        first = await self._exchange(worker, prompt, on_text)
        if first.text or first.calls or first.cut or not prompt.grammar:
            return first
        # An empty list of calls is the model's way to say that it needs no tool.
        answer = await self._exchange(worker, prompt.without_calls(), on_text)
        answer.tokens.output += first.tokens.output
        return answer

    async def _exchange(self, worker: "_Worker", prompt: Prompt, on_text: OnText) -> Reply:
        worker.send(prompt._asdict())
        reading = SECONDS_PER_TOKEN * estimate_tokens(sum(len(each["content"].encode()) for each in prompt.messages))
        first, later = self._model.timeout + reading, self._model.stall_limit
        text, shown = "", 0
        while "text" in (message := await worker.receive(later if text else first)):
            text += valid(message["text"])
            if not (prompt.grammar and may_be_calls(text)):
                on_text(text[shown:])
                shown = len(text)
        worker.busy = False
        if "error" in message:
            raise _failure(message)
        tokens, cut = Tokens(message["input"], 0, message["output"]), message["finish"] == "length"
        return Reply(text[:shown], read_calls(text[shown:]), tokens, cut)


def _failure(message: Json) -> ModelError:
    return ModelError(message["kind"], excerpt(message["error"], 600))


class _Worker:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self.busy = True
        self._process = process
        self._stderr_tail = asyncio.create_task(self._follow_log())

    @classmethod
    async def start(cls, model: str) -> "_Worker":
        command = (sys.executable, "-P", str(Path(__file__).with_name("worker.py")), model, str(os.getpid()))
        try:
            # In its own session, Ctrl-C reaches swarm alone, which then cancels the run properly.
            process = await asyncio.create_subprocess_exec(
                *command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=_environment(model), start_new_session=True
            )
        except OSError as error:
            raise ModelError("transient", f"cannot start the model's process: {error}") from None
        return cls(process)

    @property
    def alive(self) -> bool:
        return self._process.returncode is None

    def send(self, message: Json) -> None:
        assert self._process.stdin
        self.busy = True
        if not self._process.stdin.is_closing():  # if it is, `receive` reports the death
            self._process.stdin.write(orjson.dumps(message) + b"\n")

    async def receive(self, seconds: float | None) -> Json:
        assert self._process.stdout
        try:
            async with asyncio.timeout(seconds):
                line = await self._process.stdout.readline()
        except TimeoutError:
            raise ModelError("transient", f"silent for {seconds:.0f} s. See `timeout` and `stall_timeout`") from None
        if line.endswith(b"\n"):
            return dict(orjson.loads(line))
        code = await self._process.wait()
        why = "it was killed, perhaps for lack of memory" if code == -9 else await self._stderr_tail
        raise ModelError("transient", f"the model's process ended with status {code}: {why}")

    async def kill(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()
        await self._process.wait()
        await self._stderr_tail

    async def _follow_log(self) -> str:
        assert self._process.stderr
        tail = b""
        while data := await self._process.stderr.read(65536):
            tail = (tail + data)[-400:]
        return excerpt(tail.decode(errors="replace"), 400)


def _environment(model: str) -> dict[str, str]:
    """No key reaches the worker, except the hub's own when there may be something to download."""
    from_hub = not Path(model).is_absolute()
    return {"NO_COLOR": "1", "RUST_LOG": "warn"} | {
        name: value
        for name, value in os.environ.items()
        if name in _FOR_PYTHON | _FOR_THE_ENGINE
        or (from_hub and (name.startswith("HF_") or name.upper() in _FOR_THE_HUB))
    }
