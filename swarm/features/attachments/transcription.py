"""OpenAI's transcription API, which local servers have too."""

import asyncio
import io
from pathlib import PurePosixPath

import aiohttp
import orjson
from yarl import URL

from swarm.config.transcription import Transcription
from swarm.core.backoff import backoff
from swarm.core.errors import DECODING_ERRORS, Refused, Unavailable
from swarm.core.files import StoredFile
from swarm.core.http import proxy_for, read_capped
from swarm.core.text import Masker, excerpt

_ATTEMPTS = 3
_LONGEST_ANSWER = 10_000_000
# The server goes by the name's ending, which a chat's voice note may lack.
_SUFFIXES = {
    "ogg": ".ogg",
    "opus": ".ogg",
    "mpeg": ".mp3",
    "mp4": ".m4a",
    "m4a": ".m4a",
    "webm": ".webm",
    "wav": ".wav",
    "flac": ".flac",
}


async def transcribe(settings: Transcription, file: StoredFile, data: bytes) -> str:
    """Raises `Refused` or `Unavailable`, with the reason alone."""
    for attempt in range(1, _ATTEMPTS):
        try:
            return await _attempt(settings, file, data)
        except Unavailable:
            await asyncio.sleep(backoff(attempt, first=0.5))
    return await _attempt(settings, file, data)


async def _attempt(settings: Transcription, file: StoredFile, data: bytes) -> str:
    base, key = URL(settings.base_url), settings.api_key.get_secret_value() if settings.api_key else ""
    path = base.path.rstrip("/").removesuffix("/audio/transcriptions") + "/audio/transcriptions"
    url, headers = base.with_path(path).with_query(base.query), {"Authorization": f"Bearer {key}"} if key else {}
    try:
        async with (
            asyncio.timeout(settings.timeout),
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as session,
            session.post(
                url, data=_form(settings, file, data), headers=headers, proxy=proxy_for(url), allow_redirects=False
            ) as response,
        ):
            body, _ = await read_capped(response.content, _LONGEST_ANSWER)
    except TimeoutError:
        raise Refused(f"no answer came within transcription.timeout ({settings.timeout:g} s)") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise Unavailable(f"the transcription server cannot be reached ({type(error).__name__})") from None
    if response.status != 200:
        kind = Unavailable if response.status == 429 or response.status >= 500 else Refused
        said = excerpt(Masker([key])(body.decode(errors="replace")), 300)
        raise kind(f"the transcription server answered {response.status}: {said}")
    try:
        return str(orjson.loads(body)["text"].strip())
    except DECODING_ERRORS:
        raise Refused("the transcription server's answer has no `text`. Check transcription.base_url") from None


def _form(settings: Transcription, file: StoredFile, data: bytes) -> aiohttp.FormData:
    suffix = _SUFFIXES.get(file.media_type.removeprefix("audio/").removeprefix("x-")) or PurePosixPath(file.name).suffix
    form = aiohttp.FormData({"model": settings.model} | ({"language": settings.language} if settings.language else {}))
    form.add_field("file", io.BytesIO(data), filename=f"audio{suffix}", content_type=file.media_type)
    return form
