"""What every section of `agents.yaml` is built from."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from swarm.config.document import Key
from swarm.core.errors import suggest
from swarm.core.timetable import parse_zone

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_SHARE_SCHEMA = {"type": ["number", "string"], "exclusiveMinimum": 0, "exclusiveMaximum": 1, "pattern": "%"}
_PART = r"(\d+(?:\.\d+)?)\s*(ms|[smhdw])\s*"


class InvalidValue(ValueError):
    """A wrong value at `key`, counted from the section whose validator raises this."""

    def __init__(self, key: Key, message: str) -> None:
        super().__init__(message)
        self.key = key


class Section(BaseModel):
    """A mapping in which an unknown key is an error and a key with no value takes its default."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return {} if data is None else data
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data:
            if key not in known:
                raise InvalidValue((key,), f"unknown key. {suggest(str(key), known)}")
        return {key: value for key, value in data.items() if value is not None}


def require(key: Key, name: str, known: Iterable[str], what: str) -> None:
    """Check that the value at `key` names something that exists."""
    known = list(known)
    if name not in known:
        raise InvalidValue(key, f"there is no {what} named {name!r}. {suggest(name, known)}")


def is_address(text: str, schemes: Collection[str] = ("http", "https")) -> bool:
    """Whether a URL has one of these schemes, a host, and no port that cannot be."""
    try:
        url = urlsplit(text)
        return url.scheme in schemes and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


def parse_seconds(value: Any) -> Any:
    """A number of seconds, or text such as `90s`, `30m` or `1h30m`."""
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if re.fullmatch(f"(?:{_PART})+", text):
        return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return float(text)
    raise ValueError(f"{value!r} is not a length of time. Write seconds, or a number with ms, s, m, h, d or w")


def beside_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder") or Path.cwd()
    try:
        return folder / path.expanduser()
    except RuntimeError:
        raise ValueError(f"there is no home folder for {path.parts[0]}. Write ~/ for your own") from None


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise ValueError("a name is 1 to 64 letters, digits, '_' or '-'")
    return name


def _user_name(name: str) -> str:
    if not re.fullmatch(r"[^\x00-\x1f]{1,256}", name := name.strip()):
        raise ValueError("a user's name is 1 to 256 characters on one line")
    return name


def _percent(value: Any) -> Any:
    found = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*%\s*", str(value))
    return float(found[1]) / 100 if found else value


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


Folded = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
"""Annotates a choice among words, so that their case does not matter."""
Listed = BeforeValidator(lambda value: [value] if isinstance(value, str | int | float) else value)
"""Annotates a list, so that one item may stand without brackets."""

Name = Annotated[str, AfterValidator(_plain_name)]
UserName = Annotated[str, AfterValidator(_user_name)]
Zone = Annotated[str, AfterValidator(lambda name: str(parse_zone(name)))]
Location = Annotated[Path, AfterValidator(beside_file)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(parse_seconds), BeforeValidator(_number)]
Positive = Annotated[int, Field(gt=0, le=10**15), BeforeValidator(_number)]
Natural = Annotated[int, Field(ge=0, le=10**15), BeforeValidator(_number)]
Priority = Annotated[int, Field(ge=-10, le=10), BeforeValidator(_number)]
Money = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_number)]
Share = Annotated[float, Field(gt=0, lt=1), BeforeValidator(_percent), WithJsonSchema(_SHARE_SCHEMA)]
