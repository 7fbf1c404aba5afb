"""A request's messages: the history that the client has kept, and what is new."""

import hashlib
import mimetypes
import re
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from pydantic import ValidationError

from swarm.core.attachments import Attachment
from swarm.core.errors import Refused, TooLarge
from swarm.core.files import MOST_ATTACHED_BYTES, MOST_FILES
from swarm.core.task import MAX_TEXT_TASK_BYTES
from swarm.core.text import Json, valid

_MOST_PARTS = 20_000
_COMPARED_TURNS = 40
_ROLES = {"system": "system", "developer": "system", "assistant": "assistant"}
_ROLES |= dict.fromkeys(("user", "tool", "function"), "user")
_DATA_URL = re.compile(r"data:([\w.+/-]{0,200})")
_FOLDED = re.compile(r"\s*<(think|details)\b.*?</\1>", re.DOTALL)  # where front ends keep a reply's progress
_NO_TEXT = "[This message has no text.]"


@dataclass(slots=True)
class Turn:
    """One side's messages in a row."""

    role: str
    texts: list[str] = field(default_factory=list)
    files: list[Attachment] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n\n".join(self.texts)


@dataclass(frozen=True, slots=True)
class Chat:
    system: str
    history: list[Turn]  # the user's and the assistant's, in turn
    latest: Turn
    digests: list[str]  # of the conversation up to each turn, the latest included
    last_turns: list[str]  # a digest of each alone, the latest included

    @property
    def history_texts(self) -> list[str]:
        named = ([f"[Attached: {file.name}]" for file in turn.files] for turn in self.history)
        return ["\n".join([*turn.texts, *names]) or _NO_TEXT for turn, names in zip(self.history, named, strict=True)]

    @property
    def all_files(self) -> list[Attachment]:
        """The newest that fit in one task."""
        newest = [file for turn in (*self.history, self.latest) for file in turn.files][::-1][:MOST_FILES]
        sizes = accumulate(len(file.data) for file in newest)
        return [file for file, size in zip(newest, sizes, strict=True) if size <= MOST_ATTACHED_BYTES][::-1]


def read_chat(messages: Any, caller: str) -> Chat:
    """Large messages take long to read. The same messages from another `caller` have other digests."""
    if not (isinstance(messages, list) and messages and all(isinstance(each, dict) for each in messages)):
        raise Refused("`messages` must be a list of one or more objects, each with `role` and `content`.")
    if sum(len(each["content"]) if isinstance(each.get("content"), list) else 1 for each in messages) > _MOST_PARTS:
        raise TooLarge(f"`messages` may have {_MOST_PARTS:,} messages and parts. Start a new chat.")
    system, turns, files = Turn("system"), [Turn("user")], 0
    for place, message in enumerate(messages):
        if (role := _ROLES.get(str(message.get("role")))) is None:
            raise Refused(f"messages[{place}].role must be one of {', '.join(_ROLES)}.")
        content = message.get("refusal") or message.get("content")
        new = _read_message(role, content, f"messages[{place}].content", files)
        files += len(new.files)
        if (last := system if role == "system" else turns[-1]).role == role:
            last.texts += new.texts
            last.files += new.files
        elif new.texts or new.files:
            turns.append(new)
    if turns[-1].role != "user" or not (turns[-1].texts or turns[-1].files):
        raise Refused("The last message must be the user's, and not empty.")
    if sum(len(text) for turn in turns for text in turn.texts) > MAX_TEXT_TASK_BYTES:
        raise TooLarge(f"`messages` may have {MAX_TEXT_TASK_BYTES:,} characters of text. Start a new chat.")
    digests = list(accumulate(turns, extended, initial=digest_of(caller)))[1:]
    last_turns = [extended("", turn) for turn in turns[-_COMPARED_TURNS:] if turn.texts or turn.files]
    return Chat(system.text, turns[:-1], turns[-1], digests, last_turns)


def extended(digest: str, turn: Turn) -> str:
    """The digest of a conversation with one more turn. Front ends change the spacing of what they send back."""
    files = [hashlib.sha256(file.data).hexdigest() for file in turn.files]
    return digest_of(" ".join([digest, str(len(files)), *files, "".join(turn.text.split())]))


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


def reply_turn(text: str) -> Turn:
    """A reply of ours, as it will read when the client sends it back."""
    return _read_message("assistant", text, "", 0)


def _read_message(role: str, content: Any, where: str, files: int) -> Turn:
    turn, parts = Turn(role), [{"type": "text", "text": content or ""}] if isinstance(content, str | None) else content
    if not isinstance(parts, list):
        raise Refused(f"{where} must be a text or a list of parts.")
    for place, part in enumerate(parts):
        try:
            read = _read_part(part, files + len(turn.files) + 1)
        except ValidationError:
            raise Refused(f"{where}[{place}] holds a file that is not base64, or has no valid name.") from None
        if read is None:
            kinds = "`text`, `image_url`, `input_audio`, or `file` with `file_data`"
            raise Refused(f"{where}[{place}] must be a whole part of one of these types: {kinds}.")
        if isinstance(read, Attachment):
            turn.files.append(read)
            continue
        text = read[folded.end() :] if role == "assistant" and (folded := _FOLDED.match(read)) else read
        if text.strip():
            turn.texts.append(valid(text))
    return turn


def _read_part(part: Any, number: int) -> str | Attachment | None:
    match part:
        case {"type": "text", "text": str(text)} | {"type": "refusal", "refusal": str(text)}:
            return text
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
            return _file(f"image-{number}", url) if url.startswith("data:") else f"[A link to an image: {url}]"
        case {"type": "input_audio", "input_audio": {"data": str(data), "format": str(suffix)}}:
            return Attachment.model_validate({"name": f"audio-{number}.{suffix}", "data": data})
        case {"type": "file", "file": {"file_data": str(data), **rest}}:
            return _file(f"file-{number}", data, rest.get("filename"))
    return None


def _file(stem: str, data: str, name: object = None) -> Attachment:
    media_type = found[1] if (found := _DATA_URL.match(data)) else ""
    name = name or stem + (mimetypes.guess_extension(media_type) or "")
    return Attachment.model_validate({"name": name, "data": data, "media_type": media_type or None})


def schema_in(response_format: Any) -> Json | None:
    match response_format:
        case None | {"type": "text"}:
            return None
        case {"type": "json_schema", "json_schema": {"schema": dict(schema)}}:
            return schema
        case {"type": "json_object"}:
            return {"type": "object"}
    raise Refused("`response_format` must have the type `text`, `json_object`, or `json_schema` with a `schema`.")
