"""Saving a message's attachments in the agent's workspace."""

import asyncio
import logging
import os
import re
import unicodedata
from contextlib import suppress
from dataclasses import replace

from swarm.config.bridges import Bridge
from swarm.core.errors import Refused, TooLarge, Unavailable
from swarm.features.chat.platforms.base import Attachment, Incoming, Platform
from swarm.tools import backends
from swarm.tools.backends.base import Place

log = logging.getLogger(__name__)

_FOLDER = "attachments"


async def save_attachments(message: Incoming, tag: str, place: Place, platform: Platform, settings: Bridge) -> Incoming:
    """The message with a line for each file, and an answer for those that failed. Doing it again changes nothing."""
    lines, faults = [message.text], [message.unreadable]
    for number, file in enumerate(message.files, 1):
        name = safe_name(file.name)
        try:
            lines.append(await _save(await _fetch(file, platform, settings), f"{tag}{number}-{name}", place))
        except TooLarge:
            faults.append(f"I did not take {name}: max_file_bytes is {settings.max_file_bytes:,}.")
        except Refused as error:
            faults.append(f"I did not take {name}: {error}")
        except Exception as error:  # each platform's library has errors of its own, and none may hold up the chat
            log.warning("Could not take the file %s: %r", name, error)
            faults.append(f"I could not get {name}. Please send it again.")
    if any(lines) and (lost := len(message.files) + 1 - len(lines)):
        lines.append(f"[{lost} attached file(s) could not be taken.]")
    return replace(message, text="\n".join(filter(None, lines)), unreadable="\n".join(filter(None, faults)) or None)


def safe_name(name: str) -> str:
    """One short part of a path, which is not hidden and means nothing to a shell."""
    last = re.split(r"[/\\]", unicodedata.normalize("NFC", name[-1000:]))[-1]
    plain = re.sub(r"[^\w.-]+", "_", last).encode()[-120:].decode(errors="ignore")
    return plain.strip("._-") or "file"


async def _fetch(file: Attachment, platform: Platform, settings: Bridge) -> bytes:
    if (file.size or 0) > settings.max_file_bytes:
        raise TooLarge
    async with asyncio.timeout(settings.file_timeout):
        data = await platform.fetch(file.source, settings.max_file_bytes)
    if len(data) > settings.max_file_bytes:
        raise TooLarge
    return data


async def _save(data: bytes, name: str, place: Place) -> str:
    if place.agent.backend.kind == "ssh":
        await _write_remotely(place, name, data)
    else:
        await asyncio.to_thread(_write, place, name, data)
    return f"[Attached file, {len(data):,} bytes, in the workspace at {_FOLDER}/{name}]"


def _write(place: Place, name: str, data: bytes) -> None:
    bounds = place.confinement()
    with bounds.folder(bounds.resolve(_FOLDER), create=True) as folder:
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=folder)  # what a crash left, or a link
        with os.fdopen(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder), "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.fsync(folder)


async def _write_remotely(place: Place, name: str, data: bytes) -> None:
    try:
        text = data.decode()
    except UnicodeDecodeError:
        raise Refused("only UTF-8 text can be put on this agent's SSH host.") from None
    answer = await backends.at(place).on_files("write", [f"{_FOLDER}/{name}", text], {})
    if answer["failed"]:
        raise Unavailable(answer["text"])
