"""Running work whose length depends on its input, or on somebody else's code."""

import asyncio
import contextvars
import os
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
Jobs = SimpleQueue[Callable[[], None]]

_MOST_SPARE = 2
_spare: list[Jobs] = []  # of threads that wait for another call, as to start one costs more than a short call does


def in_own_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Awaitable[T]:
    """A few slow calls would fill a pool that other runs need, and keep the process from ending."""
    loop = asyncio.get_running_loop()
    future: asyncio.Future[T] = loop.create_future()

    def work() -> None:
        try:
            settle = partial(future.set_result, function(*args, **kwargs))
        except BaseException as error:
            portable = isinstance(error, Exception) and not isinstance(error, StopIteration)
            settle = partial(future.set_exception, error if portable else RuntimeError(f"the tool raised {error!r}"))
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(lambda: future.cancelled() or settle())

    try:
        jobs = _spare.pop()
    except IndexError:
        threading.Thread(target=_serve, args=(jobs := Jobs(),), daemon=True).start()
    jobs.put(partial(contextvars.copy_context().run, work))
    return future


def _serve(jobs: Jobs) -> None:
    while True:
        jobs.get()()
        if len(_spare) >= _MOST_SPARE:
            return
        _spare.append(jobs)


os.register_at_fork(after_in_child=_spare.clear)
