"""Saving the files that a run has sent."""

from pathlib import Path

from swarm.cli.common import note
from swarm.client import Client
from swarm.core.errors import Refused
from swarm.core.files import safe_name
from swarm.core.text import Json


async def save_files(result: Json, folder: Path, bus: str | None) -> None:
    """A model chose the names, so nothing is overwritten. One that cannot be saved does not stop the others."""
    if not result.get("files"):
        note(f"Run {result['id']} has sent no files.")
    faults = []
    async with Client(bus=bus) as client:
        for listed in result.get("files", ()):
            path = folder.expanduser() / safe_name(listed["name"])
            try:
                _write_new(path, (await client.file(result["id"], listed["name"])).data)
                note(f"Saved {path}")
            except OSError as error:
                faults.append(f"Cannot save {path}: {error.strerror}.")
    if faults:
        raise Refused("\n".join(faults))


def _write_new(path: Path, data: bytes) -> None:
    if path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(data)
