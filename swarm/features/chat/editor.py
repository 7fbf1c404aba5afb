"""The prompt of `swarm chat`, by prompt_toolkit: pasting, several lines, history, and completion of commands."""

import asyncio
import os
import signal
import sys
from collections.abc import Iterable

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.filters import is_searching
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.shortcuts import CompleteStyle

from swarm.features.chat.slash import parse

_KEYS = KeyBindings()


def make_editor(history: Iterable[str], commands: Iterable[str]) -> PromptSession[str]:
    assert sys.__stdout__ is not None  # a worker in this process diverts `sys.stdout` to the log
    output = Vt100_Output.from_pty(sys.__stdout__, os.environ.get("TERM"), enable_bell=False)
    output.enable_cpr = False  # a prompt does not need the cursor's position, and some terminals never tell it
    return PromptSession(
        multiline=True,
        prompt_continuation="  ",
        key_bindings=_KEYS,
        history=InMemoryHistory(list(history)),
        completer=WordCompleter([f"/{name}" for name in commands], sentence=True),
        complete_style=CompleteStyle.READLINE_LIKE,
        complete_while_typing=False,
        output=output,
    )


@_KEYS.add("enter")
@_KEYS.add("c-j")
def _enter(event: KeyPressEvent) -> None:
    """More keys that are there already mean a paste, on a terminal that does not mark those."""
    buffer = event.current_buffer
    has_more = any(press.key != Keys.CPRResponse for press in event.key_processor.input_queue)
    if buffer.document.text_before_cursor.endswith("\\"):
        buffer.delete_before_cursor()
        buffer.insert_text("\n")
    elif has_more and not parse(buffer.text):
        buffer.insert_text("\n")
    else:
        buffer.validate_and_handle()


@_KEYS.add("escape", "enter")
def _new_line(event: KeyPressEvent) -> None:
    event.current_buffer.insert_text("\n")


@_KEYS.add("up", filter=~is_searching)
def _recall(event: KeyPressEvent) -> None:
    """A task loads the history once the prompt is drawn. Keys that were typed ahead must not overtake it."""
    later = event.key_processor.empty_queue()

    async def go_on() -> None:
        await asyncio.sleep(0)
        event.current_buffer.auto_up()
        event.key_processor.feed_multiple(later, first=True)
        event.key_processor.process_keys()
        event.app.invalidate()

    event.app.create_background_task(go_on())


@_KEYS.add("c-c")
def _interrupt(event: KeyPressEvent) -> None:
    """Drop what is typed. With nothing typed, it is the signal that the terminal would have sent."""
    if event.current_buffer.text:
        event.current_buffer.reset()
    else:
        signal.raise_signal(signal.SIGINT)
