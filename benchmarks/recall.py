"""How often a search for a whole question has the evidence among its first ten hits.

The questions are those of LoCoMo (Maharana et al., github.com/snap-research/locomo) or of XQuAD (Artetxe et al.,
github.com/google-deepmind/xquad), whose files you give. Each conversation or language gets an empty store.
"""

import argparse
import asyncio
import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from swarm.config.home import Home
from swarm.core.entries import Message
from swarm.core.task import Origin, Task
from swarm.features.memory import archive
from swarm.features.memory.search import catch_up
from swarm.store import admission, journal, open_store
from swarm.store.base import Tx
from tests.support.postgres import Postgres

HITS = 10
UNANSWERABLE = 5  # LoCoMo's category for questions that have no answer


class Material(NamedTuple):
    sessions: list[tuple[float, list[str]]]  # when each was held, and its messages
    questions: list[tuple[str, set[str]]]  # each with the messages that are evidence


def locomo(data: dict[str, Any]) -> Material:
    """A turn is one message, after its speaker's name. Pictures are left out."""
    sessions, turns = [], {}
    for name in filter(re.compile(r"session_\d+").fullmatch, data):
        own = {turn["dia_id"]: f"{turn['speaker']}: {turn['text']}" for turn in data[name]}
        at = datetime.strptime(data[f"{name}_date_time"], "%I:%M %p on %d %B, %Y")
        sessions.append((at.timestamp(), list(own.values())))
        turns |= own
    asked = [each for each in data["qa"] if each["category"] != UNANSWERABLE]
    questions = [(each["question"], {turns[id] for id in each["evidence"] if id in turns}) for each in asked]
    return Material(sessions, [(question, evidence) for question, evidence in questions if evidence])


def xquad(data: dict[str, Any]) -> Material:
    """A paragraph is a session, and a sentence a message. The evidence is the sentence in which the answer starts."""
    material = Material([], [])
    for paragraph in (paragraph for article in data["data"] for paragraph in article["paragraphs"]):
        sentences = list(re.finditer(r"(?s).{1,300}?(?:[.!?।] |[。！？]|$)|.{1,300} |.+", paragraph["context"]))
        material.sessions.append((0.0, [each[0] for each in sentences]))
        for asked in paragraph["qas"]:
            start = asked["answers"][0]["answer_start"]
            material.questions.append((asked["question"], {s[0] for s in sentences if s.start() <= start < s.end()}))
    return material


async def add_session(tx: Tx, id: str, at: float, texts: list[str]) -> None:
    await admission.admit(tx, "main", Task(id=id, prompt="talk"), Origin("cli"))
    session = await journal.start_session(tx, "main", id)
    await journal.append(tx, session, id, [journal.encoded(Message(text)) for text in texts])
    await tx.run("UPDATE journal SET at = ? WHERE session = ?", at, session)


async def found(material: Material, setting: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        store = await open_store(setting, Home(folder))
        try:
            for number, (at, texts) in enumerate(material.sessions):
                await store.write(add_session, f"s{number}", at, texts)
            await catch_up(store)
            count = 0
            for question, evidence in material.questions:
                hits = await store.read(archive.search, question, archive.Within(["main"], [""]), HITS, 0)
                count += any(hit.message.text in evidence for hit in hits)
            return count
        finally:
            await store.close()


def measure(files: list[Path], postgres: Postgres | None) -> Iterator[tuple[str, int, int]]:
    for file in files:
        data = json.loads(file.read_text())
        material = locomo(data) if "qa" in data else xquad(data)
        count = asyncio.run(found(material, postgres.create() if postgres else "sqlite"))
        yield file.name, count, len(material.questions)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--postgres", action="store_true")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        rows = list(measure(arguments.files, stack.enter_context(Postgres()) if arguments.postgres else None))
    for name, count, asked in [*rows, ("all", sum(row[1] for row in rows), sum(row[2] for row in rows))]:
        print(f"{name:<16} {count:5} of {asked:5}  {count / asked:6.1%}")
