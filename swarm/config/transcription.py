"""The `transcription` section."""

from typing import Annotated

from pydantic import AfterValidator, SecretStr

from swarm.config.base import Seconds, Section
from swarm.config.models import http_url, one_line_key


class Transcription(Section):
    base_url: Annotated[str, AfterValidator(http_url)] = "https://api.openai.com/v1"
    """A server that has OpenAI's `/audio/transcriptions` below this address."""
    api_key: Annotated[SecretStr | None, AfterValidator(one_line_key)] = None
    """The key, if the server wants one."""
    model: str = "whisper-1"
    """The server's name for the model."""
    language: str | None = None
    """The spoken language, as a code such as `de`. By default the model finds out."""
    timeout: Seconds = 120
    """The longest that one attempt may take."""


class TopLevel(Section):
    transcription: Transcription | None = None
    """Where voice notes and other attached audio are turned into text. Without it, they are only saved."""
