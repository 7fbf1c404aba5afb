"""Reading the files that a caller attaches."""

import base64
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from swarm.core.errors import Refused
from swarm.core.files import MOST_ATTACHED_BYTES, File, require_room
from swarm.core.text import Json

Attachable = str | os.PathLike[str] | File | Mapping[str, Any]
"""A path, a file, or an attachment as a task has it."""


def attached(given: Iterable[Attachable] | None) -> Json:
    """The field `attachments` of a task or a steer, if there are any."""
    attachments, size = [], 0
    for each in [given] if isinstance(given, str | os.PathLike | File | Mapping) else given or ():
        if isinstance(each, str | os.PathLike):
            each = _read(Path(each))
        fields = (
            {"name": each.name, "data": each.data, "media_type": each.media_type}
            if isinstance(each, File)
            else dict(each)
        )
        if isinstance(data := fields.get("data"), bytes | bytearray):
            require_room(size := size + len(data))
            fields["data"] = base64.b64encode(data).decode()
        attachments.append(fields)
    return {"attachments": attachments} if attachments else {}


def _read(path: Path) -> File:
    try:
        with path.expanduser().open("rb") as file:
            return File(path.name, file.read(MOST_ATTACHED_BYTES + 1))
    except (OSError, ValueError, RuntimeError) as error:
        raise Refused(f"Cannot attach {path}: {getattr(error, 'strerror', None) or error}.") from None
