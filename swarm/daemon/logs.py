"""Logging, to standard error."""

import logging


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        run = getattr(record, "run", None)
        return f"{self.formatTime(record)} {record.levelname.lower()} {f'run={run} ' if run else ''}{record.message}"


def log_as_daemon() -> None:
    _install(_Formatter())


def log_as_command() -> None:
    _install(logging.Formatter("%(message)s"))


def _install(formatter: logging.Formatter) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("swarm").setLevel(logging.INFO)
