"""A run's list of sent files, as its result shows it."""

from itertools import chain, count
from pathlib import PurePosixPath
from urllib.parse import quote

import orjson

from swarm.core.files import StoredFile
from swarm.core.text import Json
from swarm.store import results
from swarm.store.base import Tx, within_tree


async def sent(tx: Tx, run: str) -> list[Json]:
    return list((await results.show(tx, run))["files"])


async def besides(tx: Tx, run: str, path: str) -> list[Json]:
    return [each for each in await sent(tx, run) if each["path"] != path]


def name_among(others: list[Json], file: StoredFile) -> str:
    """A name that is taken gets a number."""
    plain, taken = PurePosixPath(file.name), {each["name"].casefold() for each in others}
    names = chain([file.name], (f"{plain.stem}-{number}{plain.suffix}" for number in count(2)))
    return next(name for name in names if name.casefold() not in taken)


@within_tree
async def add(tx: Tx, run: str, path: str, file: StoredFile) -> None:
    """A path that is sent again replaces what it was."""
    name = name_among(others := await besides(tx, run, path), file)
    listed = {"name": name, "media_type": file.media_type, "size": file.size, "sha256": file.sha256, "path": path}
    listed["url"] = f"/v1/runs/{run}/files/{quote(name)}"
    await tx.run("UPDATE tasks SET files = ? WHERE run = ?", orjson.dumps([*others, listed]), run)
