"""What `read_file` and `web_fetch` give of a file that is not text: an image, or a document's pages or sheets."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from pydantic import BeforeValidator

from swarm.core.errors import ToolError
from swarm.core.files import File, is_image
from swarm.core.threads import in_own_thread
from swarm.tools.parsing.process import Unparsable, in_own_process
from swarm.tools.registry import Output
from swarm.tools.text_files import chosen_lines, lines_of

if TYPE_CHECKING:
    from swarm.tools.parsing.documents import Part

_ROOM_FOR_NOTES = 1000


def _as_text(value: object) -> object:
    """Models give a page as a number, and several as a list."""
    parts = value if isinstance(value, list) else [value]
    return ",".join(str(part) for part in parts if part is not None)


Choice = Annotated[str, BeforeValidator(_as_text)]


@dataclass(frozen=True, slots=True)
class Wanted:
    """Which part of a document, for whom, and how many characters the model is shown."""

    pages: str = ""
    sheet: str = ""
    as_images: bool = False
    agent: str = ""
    room: int = 30_000
    sees: bool = True  # images are of use to the model

    @property
    def text_room(self) -> int:
        return max(self.room - _ROOM_FOR_NOTES, self.room // 2)

    @property
    def line(self) -> str:
        return f"documents of {self.agent}"


@dataclass(frozen=True, slots=True)
class Lines:
    """Which lines of each page or sheet. With `in_parts`, the caller can ask for those that do not fit."""

    start: int = 1
    end: int | None = None
    numbered: bool = False
    in_parts: bool = False


async def read(file: File, wanted: Wanted, lines: Lines | None = None) -> Output | None:
    """`None` if it is neither an image nor a document."""
    from swarm.tools.parsing import documents

    if not documents.is_document(file.data):
        return Output("", images=[file]) if is_image((await in_own_thread(file.stored)).media_type) else None
    try:
        choice = wanted.pages, wanted.sheet, wanted.as_images, wanted.text_room, wanted.sees
        parts, note = await in_own_process(documents.read, file.data, *choice, line=wanted.line)
        text = await in_own_thread(_joined, parts, note, lines or Lines(), wanted.text_room)
    except (Unparsable, ValueError) as error:
        raise ToolError(f"{file.name} cannot be read: {error}.") from None
    pictures = [File(f"page-{heading.split()[1]}.png", picture) for heading, _, picture in parts if picture]
    return Output(text, images=pictures, keeps_start=True)


def _joined(parts: list["Part"], note: str, lines: Lines, room: int) -> str:
    """The note comes first, where a cut leaves it. A range of lines need only exist in one part."""
    shown, missed = [], []
    for heading, text, _ in parts:
        try:
            chosen = text and chosen_lines(text, lines.start, lines.end, lines.numbered)
        except ValueError as error:
            missed.append(error)
            continue
        if lines.in_parts and len(parts) == 1 and len(chosen) > room and (fitting := lines_of(chosen[:room])[:-1]):
            chosen, following = "".join(fitting), lines.start + len(fitting)
            note = (
                f"This ends at line {following - 1}. To go on, call again with start_line={following}. {note}".strip()
            )
        shown.append((f"[{heading}]\n" * bool(heading) + chosen).rstrip())
    if missed and not shown:
        raise missed[0]
    return f"[{note}]\n" * bool(note) + "\n\n".join(shown)
