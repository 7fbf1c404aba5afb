"""Turns `agents.yaml` into a validated `Config`."""

from pathlib import Path

from pydantic import ValidationError

from swarm.config import pasted
from swarm.config.base import InvalidValue
from swarm.config.document import Document, read_document
from swarm.config.root import Config
from swarm.core.errors import ConfigError, suggest

_MOST_PROBLEMS = 10


def load_config(path: Path | None) -> Config:
    """Read and validate the file, or give the defaults if there is none."""
    return config_of(read_document(path))


def config_of(document: Document) -> Config:
    context = {"document": document, "folder": document.folder}
    try:
        return Config.model_validate(document.expanded(), context=context)
    except ValidationError as error:
        raise explain(document, error) from None


def explain(document: Document, error: ValidationError, under: tuple[str, ...] = ()) -> ConfigError:
    """Say where each problem is. Values are left out, as they may be secret."""
    lines = []
    for problem in error.errors()[:_MOST_PROBLEMS]:
        key = (*under, *(part for part in problem["loc"] if part != "[key]"))
        context = problem.get("ctx", {})
        message = problem["msg"].removeprefix("Value error, ")
        if isinstance(mistake := context.get("error"), InvalidValue):
            key += mistake.key
        elif problem["type"] == "literal_error":
            message += ". " + suggest(str(problem["input"]), context["expected"].split("'")[1::2])
        elif problem["type"] in ("model_type", "dict_type"):
            message = "must be a mapping of keys to values"
        if pasted.KEY in key[1:]:
            key = key[: key.index(pasted.KEY, 1) + 1]
            message = "belongs at the top level. Start its line with the key: no indentation, and no braces around it"
        lines.append(str(document.error(key, message)))
    return ConfigError("\n".join(dict.fromkeys(lines)))
