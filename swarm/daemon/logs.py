"""Logging, to standard error. The daemon writes each record as one line of `key=value` fields."""

import io
import json
import logging
import os
import re
import sys
import threading
from collections.abc import Iterable
from contextlib import AbstractContextManager, redirect_stdout
from datetime import datetime
from typing import Any

from swarm.core.errors import SwarmError
from swarm.core.text import Masker, harmless, spellings

log = logging.getLogger(__name__)
_printed = logging.getLogger("swarm.print")

# journald splits a line at 48 KiB, and would take the rest for a record of its own.
_FIELD_BYTES = 16_000
_PRIORITIES = {logging.CRITICAL: 2, logging.ERROR: 3, logging.WARNING: 4, logging.INFO: 6}
_BARE = re.compile(r"[A-Za-z0-9_.:+-]{1,200}")
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")  # beyond those that JSON escapes

_masker = Masker()


def hide(secrets: Iterable[str]) -> None:
    """Mask these from now on, also as errors quote them. None is forgotten: a run may outlive a reload."""
    for secret in secrets:
        if len(secret) >= Masker.SHORTEST:  # the masker escapes these again, which covers nested quoting
            _masker.add([repr(secret)[1:-1], *spellings(secret)])


def masked(text: str) -> str:
    """Text without any secret that this process was ever configured with."""
    return _masker(text)


class Fields(logging.Formatter):
    """For the journal, a line starts with its priority and has no time of its own."""

    def __init__(self, *, journal: bool) -> None:
        super().__init__()
        self._journal = journal

    def format(self, record: logging.LogRecord) -> str:
        at = datetime.fromtimestamp(record.created).astimezone()
        fields = {
            "time": None if self._journal else at.isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "run": getattr(record, "run", None),
            "msg": _message(record),
            "traceback": record.exc_info and self.formatException(record.exc_info),
        }
        line = " ".join(f"{name}={_quoted(masked(str(value)))}" for name, value in fields.items() if value)
        return f"<{_PRIORITIES.get(record.levelno, 7)}>{line}" if self._journal else line


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        trace = f"\n{self.formatException(record.exc_info)}" if record.exc_info else ""
        return harmless(masked(_message(record) + trace))


def log_as_daemon() -> None:
    _install(Fields(journal=_writes_to_journal()))
    # Python would print these itself, unmasked and over many lines.
    logging.captureWarnings(True)
    sys.excepthook = lambda _kind, error, _trace: log.critical("The daemon crashed.", exc_info=error)
    threading.excepthook = lambda fault: log.error("A thread crashed.", exc_info=fault.exc_value)
    sys.unraisablehook = lambda fault: log.warning("A finalizer raised.", exc_info=fault.exc_value)


def log_as_command() -> None:
    _install(_Plain())


def mask_records() -> None:
    """Inside a program, whose handlers know no secrets: have swarm's own loggers mask what they pass on."""
    for name, logger in list(logging.root.manager.loggerDict.items()):
        if name.startswith("swarm.") and isinstance(logger, logging.Logger):
            logger.addFilter(_mask_record)


def _mask_record(record: logging.LogRecord) -> bool:
    if (hidden := masked(message := _message(record))) != message:
        record.msg, record.args = hidden, ()
    if record.exc_info and (hidden := masked(trace := logging.Formatter().formatException(record.exc_info))) != trace:
        record.msg, record.args, record.exc_info = f"{_message(record)}\n{hidden}", (), None
    return True


def prints_logged() -> AbstractContextManager[object]:
    """What a plug-in prints would otherwise be unmasked, and be mixed with a command's data."""
    return redirect_stdout(io.TextIOWrapper(io.BufferedWriter(_Printed()), "utf-8", "replace", line_buffering=True))


class _Printed(io.RawIOBase):
    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return sys.stderr.fileno()

    def write(self, data: Any) -> int:
        if text := bytes(data).decode(errors="replace").rstrip():
            _printed.info("%s", text)
        return len(data)


def _install(formatter: logging.Formatter) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("swarm").setLevel(logging.INFO)
    _printed.handlers, _printed.propagate = [handler], False  # a plug-in's own handler may print


def _writes_to_journal() -> bool:
    """The variable alone does not tell: a process inherits it though its output was redirected."""
    stream = os.fstat(sys.stderr.fileno())
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"


def _message(record: logging.LogRecord) -> str:
    try:
        return record.getMessage()
    except (TypeError, ValueError, KeyError):  # `logging` would print the arguments, unmasked
        return f"{record.msg} {record.args}"


def _quoted(text: str) -> str:
    """A bare word, or a JSON string that keeps the head and tail of a long text."""
    if _BARE.fullmatch(text):
        return text
    keep = _FIELD_BYTES // 2
    while True:
        cut = len(text) - 2 * keep
        shown = f"{text[:keep]}[{cut} characters cut]{text[-keep:]}" if cut > 0 else text
        quoted = _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(shown, ensure_ascii=False))
        if len(quoted.encode()) <= _FIELD_BYTES:
            return quoted
        keep = keep * 3 // 4


def reportable(error: Exception, what: str) -> SwarmError:
    """What a caller may be told of an error. A bug's details go to the log alone."""
    if isinstance(error, SwarmError):
        return error
    log.error("%s", what, exc_info=error)
    return SwarmError(f"Internal error: {type(error).__name__}. The daemon's log has the details.")
