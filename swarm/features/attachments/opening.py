"""An attachment becomes a file in the workspace, and a message that tells the model of it."""

import asyncio

from swarm.agent import files
from swarm.agent.run import Run
from swarm.core.entries import Message
from swarm.core.errors import SwarmError
from swarm.core.files import StoredFile, is_audio, is_image
from swarm.core.text import clip, valid
from swarm.features.attachments import copies
from swarm.features.attachments.transcription import transcribe
from swarm.store import files as stored
from swarm.store import outbox
from swarm.store.base import Tx, within_tree

_DOCUMENTS = (".pdf", ".docx", ".xlsx")
_IMAGES_AT_ONCE = 8


class Opener:
    def __init__(self) -> None:
        self._fitting = asyncio.Semaphore(_IMAGES_AT_ONCE)  # the others wait with their bytes still in the store

    async def open(self, run: Run, file: StoredFile) -> None:
        """Doing it again after a crash changes nothing in the workspace."""
        image, remark, words, faults = None, "", "", []
        if is_image(file.media_type):
            async with self._fitting:
                image, remark = await files.fit(run, file, await _data(run, file))
        elif is_audio(file.media_type):
            try:
                remark, words = ". It is a recording, and these are its words:", await _listen(run, file)
            except SwarmError as error:
                remark = f". You cannot hear it: {error}. Say so, and do not guess at its words"
                faults.append(f"I cannot listen to {file.name}: {error}.")
        elif file.name.lower().endswith(_DOCUMENTS) and "read_file" in run.tools:
            remark = ". read_file gives its text"
        if fault := await files.save(run, file, await _data(run, file)):
            faults.append(f"I could not save {file.name}: {fault}.")
        else:
            copies.note(run, file)
        text = f"[Attached {'image' if image else 'file'}, {files.whereabouts(run, file, fault)}{remark}]\n{words}"
        run.record(Message(run.harness.mask(valid(text.rstrip())), "attachment", images=(image,) if image else ()))
        if faults and not run.lease.parent:
            run.on_commit(_tell_chats, run.lease.id, run.harness.mask(valid("\n".join(faults))))
        await run.commit()  # so that a crash repeats the work on one file at most


async def _listen(run: Run, file: StoredFile) -> str:
    if not file.size:
        raise SwarmError("the file is empty")
    if (settings := run.config.transcription) is None:
        raise SwarmError("`transcription` is not configured")
    words = await transcribe(settings, file, await _data(run, file))
    return clip(words, run.config.limits.tool_output_chars, "limits.tool_output_chars") or "(none)"


async def _data(run: Run, file: StoredFile) -> bytes:
    return await run.store.read(stored.read, file.sha256)


@within_tree
async def _tell_chats(tx: Tx, run: str, text: str) -> None:
    """A person in a chat hears of it from swarm, whatever the model goes on to say."""
    for listener in await outbox.listeners(tx, run):
        if listener.lane == "chat":
            await outbox.add(tx, listener, "text", text.encode())
