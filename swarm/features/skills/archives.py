"""Unpacking a zip or tar file that somebody else made. Only plain files are written, and only below one folder."""

import bz2
import gzip
import lzma
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from swarm.core.errors import Refused, TooLarge

MOST_ENTRIES = 50_000
MOST_BYTES = 256 * 1024 * 1024
_MOST_LEVELS = 40
_COMPRESSIONS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError, RecursionError)


class _Entry(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes] | None] | None  # a link or a device has none
    is_folder: bool


def unpack(archive: Path, folder: Path) -> list[Path]:
    """Gives where the links and devices would have been."""
    skipped, size = [], 0
    try:
        with archive.open("rb") as file:
            start = file.read(8)
        for number, entry in enumerate(_zip(archive) if start.startswith(b"PK") else _tar(archive, start)):
            check_limits(number + 1, size := size + entry.size)
            path = folder / _inside(entry.name)
            if entry.open and (content := entry.open()):
                path.parent.mkdir(parents=True, exist_ok=True)
                with content, path.open("wb") as file:
                    file.writelines(iter(partial(content.read, 1 << 20), b""))
            elif not entry.is_folder:
                skipped.append(path)
    except OSError as error:
        raise Refused(f"Cannot unpack {archive.name}: {error.strerror or error}.") from None
    except (*_DAMAGE, NotImplementedError):
        raise Refused(f"{archive.name} is damaged, or is no zip or tar file.") from None
    return skipped


def check_limits(entries: int, size: int) -> None:
    if entries > MOST_ENTRIES or size > MOST_BYTES:
        limits = f"{MOST_ENTRIES:,} entries or {MOST_BYTES >> 20} MB"
        raise TooLarge(f"It holds more than {limits}. Get it by hand, and install the folder that you want.")


def _inside(name: str) -> PurePosixPath:
    path = PurePosixPath(name.replace("\\", "/"))  # as some programs on Windows write it
    if path.is_absolute() or ".." in path.parts:
        raise Refused(f"Nothing was installed: the entry {name[:200]!r} leads out of the archive's folder.")
    if len(path.parts) > _MOST_LEVELS:
        raise TooLarge(f"The entry {name[:200]!r} is more than {_MOST_LEVELS} folders deep.")
    return path


def _zip(archive: Path) -> Iterator[_Entry]:
    check_limits(0, archive.stat().st_size)
    with zipfile.ZipFile(archive) as opened:
        for each in opened.infolist():
            # `zipfile` stops at an entry's stated size only with these two methods.
            if each.flag_bits & 1 or each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise Refused(f"{archive.name} has a password or an unusual compression. Unpack it by hand.")
            is_folder = each.filename.endswith(("/", "\\"))
            is_plain = not is_folder and stat.S_IFMT(each.external_attr >> 16) in (0, stat.S_IFREG)
            yield _Entry(each.filename, each.file_size, partial(opened.open, each) if is_plain else None, is_folder)


def _tar(archive: Path, start: bytes) -> Iterator[_Entry]:
    """It is decompressed first, under the limit: `tarfile` reads a header of any length into memory."""
    opener = next((each for magic, each in _COMPRESSIONS.items() if start.startswith(magic)), open)
    with opener(archive, "rb") as packed, tempfile.TemporaryFile() as plain:
        while chunk := packed.read(1 << 20):
            check_limits(0, plain.tell() + len(chunk))
            plain.write(chunk)
        plain.seek(0)
        with tarfile.open(fileobj=plain, mode="r:") as opened:
            for each in opened:
                content = partial(opened.extractfile, each) if each.isfile() else None
                yield _Entry(each.name, max(each.size, 0), content, each.isdir())
