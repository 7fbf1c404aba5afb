"""The requests that the model got, rebuilt from a journal alone."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from swarm.core.conversation import Conversation
from swarm.core.entries import Entry, FailedRequest, Reply
from swarm.models.adapters import encoder_for


class ReplayedRequest(NamedTuple):
    run: str
    iteration: int | None  # from 1, across the run's resumptions; `None` for a side call
    body: bytes  # with a mark in the place of each image
    exact: bool  # it has the digest that was taken when it was sent
    reply: Reply | FailedRequest


def requests(entries: Iterable[Entry]) -> Iterator[ReplayedRequest]:
    """The request behind each reply and each failure in a session's journal, which must be given from its start."""
    conversation, generation = Conversation(), None
    turns: Counter[str] = Counter()
    for entry in entries:
        begun = conversation.progress.begun
        if isinstance(entry, FailedRequest) and not entry.digest:
            pass  # a side call with a prompt of its own
        elif isinstance(entry, Reply | FailedRequest) and begun and conversation.target and conversation.setup:
            if generation != conversation.generation:
                generation, encoder = conversation.generation, encoder_for(conversation.target, conversation.setup)
            encoder.catch_up(conversation)
            is_turn = entry.purpose == "turn"
            iteration = turns[begun.run] + 1 if is_turn else None
            turns[begun.run] += is_turn and isinstance(entry, Reply)
            request = encoder.request(entry.notice, entry.max_output, tools=is_turn)
            yield ReplayedRequest(begun.run, iteration, request.body, request.digest == entry.digest, entry)
        conversation.apply(entry)
