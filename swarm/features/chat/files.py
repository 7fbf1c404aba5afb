"""Fetching a message's attachments from its platform."""

import asyncio
import logging
from dataclasses import replace

from swarm.config.bridges import Bridge
from swarm.core.errors import Refused, TooLarge
from swarm.core.files import MOST_FILES, File, safe_name
from swarm.features.chat.platforms.base import Attachment, Incoming, Platform

log = logging.getLogger(__name__)


async def fetch_attachments(message: Incoming, platform: Platform, settings: Bridge) -> tuple[Incoming, list[File]]:
    """The files that could be had, and the message with an answer for the others."""
    files: list[File] = []
    faults = [message.unreadable]
    for file in message.files:
        name = safe_name(file.name)
        try:
            if len(files) == MOST_FILES:
                raise Refused(f"a message may have {MOST_FILES} files.")
            files.append(File(name, await _fetch(file, platform, settings), file.media_type))
        except TooLarge:
            faults.append(f"I did not take {name}: max_file_bytes is {settings.max_file_bytes:,}.")
        except Refused as error:
            faults.append(f"I did not take {name}: {error}")
        except Exception as error:  # each platform's library has errors of its own, and none may hold up the chat
            log.warning("Could not take the file %s: %r", name, error)
            faults.append(f"I could not get {name}. Please send it again.")
    text = message.text
    if (text or files) and (lost := len(message.files) - len(files)):
        text = f"{text}\n[{lost} attached file(s) could not be taken.]".lstrip("\n")
    return replace(message, text=text, unreadable="\n".join(filter(None, faults)) or None), files


async def _fetch(file: Attachment, platform: Platform, settings: Bridge) -> bytes:
    if (file.size or 0) > settings.max_file_bytes:
        raise TooLarge
    async with asyncio.timeout(settings.file_timeout):
        data = await platform.fetch(file.source, settings.max_file_bytes)
    if len(data) > settings.max_file_bytes:
        raise TooLarge
    return data
