"""The bytes of files, stored once by content."""

from collections.abc import Sequence

from swarm.core.errors import Damaged
from swarm.core.files import File, StoredFile
from swarm.store.base import Tx, concurrent, marks

_PIECE = 256 * 1024


@concurrent("control")
async def put(tx: Tx, run: str, sha256: str, data: bytes) -> None:
    """Keep this content for as long as the run is kept."""
    if not await tx.value("SELECT 1 FROM file_pieces WHERE sha256 = ? AND start = 0", sha256):
        sql = "INSERT INTO file_pieces VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
        for start in range(0, len(data) or 1, _PIECE):
            await tx.run(sql, sha256, start, data[start : start + _PIECE])
    await tx.run("INSERT INTO file_uses VALUES (?, ?) ON CONFLICT DO NOTHING", run, sha256)


async def share(tx: Tx, run: str, contents: Sequence[str]) -> None:
    """Keep stored contents for as long as this run is kept too."""
    await require(tx, contents)
    await tx.many("INSERT INTO file_uses VALUES (?, ?) ON CONFLICT DO NOTHING", [(run, each) for each in contents])


async def put_all(tx: Tx, run: str, files: Sequence[File]) -> tuple[StoredFile, ...]:
    stored = []
    for file in files:
        stored.append(reference := file.stored())
        await put(tx, run, reference.sha256, file.data)
    return tuple(stored)


async def read(tx: Tx, sha256: str, offset: int = 0, size: int = 1 << 60) -> bytes:
    """The content, or up to `size` bytes of it."""
    sql = "SELECT data FROM file_pieces WHERE sha256 = ? AND start >= ? AND start < ? ORDER BY start"
    skipped = offset % _PIECE
    if not (pieces := await tx.all(sql, sha256, offset - skipped, offset + size)):
        await require(tx, [sha256])
    return b"".join(piece["data"] for piece in pieces)[skipped : skipped + size]


async def require(tx: Tx, contents: Sequence[str]) -> None:
    sql = f"SELECT count(*) FROM file_pieces WHERE sha256 IN ({marks(contents)}) AND start = 0"
    if await tx.value(sql, *contents) < len(set(contents)):
        raise Damaged("a file of this session is missing from the store. Use a new session")


async def release(tx: Tx, run: str) -> None:
    """Remove the contents that only this run refers to."""
    for (sha256,) in await tx.all("DELETE FROM file_uses WHERE run = ? RETURNING sha256", run):
        if not await tx.value("SELECT 1 FROM file_uses WHERE sha256 = ? LIMIT 1", sha256):
            await tx.run("DELETE FROM file_pieces WHERE sha256 = ?", sha256)
