"""The errors that swarm reports to people. Each message says what happened and what to do next."""

from collections.abc import Iterable


class SwarmError(Exception):
    """A failure whose message is meant for the user, without a traceback."""

    code = "error"


class ConfigError(SwarmError):
    """The configuration or the command line is wrong."""

    code = "config"


class Refused(SwarmError):
    """A request is invalid. Sending it again will not help."""

    code = "refused"


class NotFound(Refused):
    code = "not_found"


class Conflict(Refused):
    code = "conflict"


class TooLarge(Refused):
    code = "too_large"


class Unavailable(SwarmError):
    """A request cannot be taken now. Sending it again later may help."""

    code = "unavailable"
    longest_wait = 60.0  # in seconds, between the outbox's attempts


class Full(Unavailable):
    code = "full"


DECODING_ERRORS = (ValueError, TypeError, LookupError, AttributeError)  # what reading a damaged row raises


class Damaged(SwarmError):
    """A stored row cannot be read. It fails its own run, and no other."""

    code = "unreadable"


class ToolError(Exception):
    """Raised by a tool to give the model an error that it can act on."""


def error_from(code: str, message: str) -> SwarmError:
    """Rebuild an error that crossed a socket or a bus."""
    kinds = (ConfigError, Refused, NotFound, Conflict, TooLarge, Unavailable, Full, Damaged)
    return next((kind for kind in kinds if kind.code == code), SwarmError)(message)


def closest(name: str, known: Iterable[str], likeness: float = 0.6) -> str | None:
    """The known name that a mistyped one was probably meant for, whatever its case."""
    from difflib import get_close_matches

    by_folded = {each.casefold(): each for each in known}
    near = get_close_matches(name[:200].casefold(), by_folded, n=1, cutoff=likeness)
    return by_folded[near[0]] if near else None


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that points from a wrong name to the nearest valid one, or lists them all."""
    names = {each.casefold(): each for each in known}.values()
    if (near := closest(name, names)) is not None:
        return f"Did you mean {near!r}?"
    return f"Valid names: {', '.join(sorted(names)) or 'none'}."
