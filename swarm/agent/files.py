"""How files enter a run: images are fitted and stored for the model, and files are put in the workspace."""

import hashlib
from dataclasses import replace

from swarm.agent import retries
from swarm.agent.run import Run
from swarm.core.errors import SwarmError
from swarm.core.files import MOST_FILES, File, StoredFile, is_image
from swarm.core.threads import in_own_thread
from swarm.models.base import Request
from swarm.models.images import StreamedBody
from swarm.store import files
from swarm.store.base import Store
from swarm.tools import backends
from swarm.tools.confinement import Refusal
from swarm.tools.parsing import images
from swarm.tools.parsing.process import Unparsable, in_own_process
from swarm.tools.reading import Wanted
from swarm.tools.registry import Output

_FOLDER = "attachments"


async def take_output(run: Run, output: Output) -> tuple[str, tuple[StoredFile, ...]]:
    """The text and the images of a tool's result. A file that cannot be taken costs a line of it, and no more."""
    given = [(file, False) for file in output.images] + [(file, True) for file in output.files]
    lines, shown = [output.text], []
    for file, is_kept in given[:MOST_FILES]:
        stored = await in_own_thread(file.stored)
        where = f", {whereabouts(run, stored, await save(run, stored, file.data))}" if is_kept else ""
        image, remark = await fit(run, stored, file.data) if is_image(stored.media_type) or not is_kept else (None, "")
        lines.append(f"[{'Image' if image else 'File'} {stored.name}{where}{remark}]")
        shown += [image] if image else []
    if len(given) > MOST_FILES:
        lines.append(f"[Files left out, as a result may have {MOST_FILES}: {len(given) - MOST_FILES}]")
    return "\n".join(filter(None, lines)), tuple(shown)


async def fit(run: Run, file: StoredFile, data: bytes) -> tuple[StoredFile | None, str]:
    """Store an image as models take it. Gives that, if it could be read, and the end of a line that tells of it."""
    try:
        fitted, media_type, width, height, part = await in_own_process(images.fit, data)
    except Unparsable as error:
        return None, f". It cannot be shown: {error}"
    image = replace(File(file.name, fitted, media_type).stored(), width=width, height=height)
    # Not with the step, whose effects a cancel drops while its entries stay.
    await run.store.write(files.put, run.lease.id, image.sha256, fitted, retry=True)
    # Not "shown": which model reads this, and whether it sees images, is only known at each request.
    return image, f"{', ' * bool(part)}{part}, scaled to {width}×{height}"


def wanted_by(run: Run, pages: str, sheet: str, as_images: bool) -> Wanted:
    """A part of a document, in the form that the run's model can take."""
    model = run.config.models.get(name := retries.model_of(run))
    sees = model is None or bool(model.describer) or retries.route_of(run, name).model.sees_images
    return Wanted(pages, sheet, as_images, run.lease.agent, run.config.limits.tool_output_chars, sees)


async def save(run: Run, file: StoredFile, data: bytes) -> str | None:
    """Put a file in the workspace, unless it is there. Gives why that failed, if it did."""
    try:
        await backends.of(run).put_file(path_of(run.lease.id, file), data)
    except (Refusal, SwarmError, OSError) as error:
        return str(error).rstrip(".") or type(error).__name__
    return None


def whereabouts(run: Run, file: StoredFile, fault: str | None) -> str:
    where = (
        f"but {file.name} could not be saved: {fault}"
        if fault
        else f"in the workspace at {path_of(run.lease.id, file)}"
    )
    return f"{file.size:,} bytes, {where}"


def path_of(run: str, file: StoredFile) -> str:
    return f"{_FOLDER}/{hashlib.sha256(f'{run} {file.sha256}'.encode()).hexdigest()[:9]}-{file.name}"


async def with_images(store: Store, request: Request) -> Request:
    """A request that is ready to be sent. A missing image is found here, where no model is blamed for it."""
    if not request.weight:
        return request
    body = StreamedBody(request.body, lambda sha256: store.read(files.read, sha256))
    await store.read(files.require, body.contents)
    return request._replace(streamed=body)
