"""MCP servers as other programs write them, in their `mcpServers` blocks."""

import hashlib
import re
from typing import Any

from swarm.config.base import InvalidValue

_LONGEST_NAME = 32
_OTHER_NAMES = {
    "type": "transport",
    "transportType": "transport",
    "serverUrl": "url",
    "httpUrl": "url",
    "baseUrl": "url",
    "tools": "include",
    "includeTools": "include",
    "excludeTools": "exclude",
    "disabledTools": "exclude",
}
_OPPOSITES_OF_DISABLED = ("enabled", "isActive")
_WITHOUT_EFFECT = ("name", "description", "autoApprove", "alwaysAllow", "trust", "icon", "gallery", "version")
_TRANSPORTS = {"local": "stdio", "streamablehttp": "http", "remote": "http"}


def server_name(written: str) -> str:
    """The nearest name that can be the prefix of a tool's name. If it is too long, it ends in a digest."""
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", written.strip())
    name = re.sub("_{2,}", "_", name if name == written else name.strip("-")).rstrip("_")
    if name and len(name) <= _LONGEST_NAME:
        return name
    digest = hashlib.sha256(written.encode(errors="replace")).hexdigest()[:6]
    return f"{name[-(_LONGEST_NAME - 7) :] or 'server'}-{digest}".lstrip("-")


def transport_name(written: Any) -> Any:
    word = re.sub(r"[-_\s]", "", written.lower()) if isinstance(written, str) else None
    return _TRANSPORTS.get(word, word) if word else written


def in_own_keys(server: dict[str, Any]) -> dict[str, Any]:
    own: dict[str, Any] = {}
    for key, value in server.items():
        if key in _WITHOUT_EFFECT or key.startswith(("_", "//", "$comment")):  # JSON has no comments
            continue
        name = "disabled" if key in _OPPOSITES_OF_DISABLED else _OTHER_NAMES.get(key, key)
        if key in _OPPOSITES_OF_DISABLED:
            if not isinstance(value, bool):
                raise InvalidValue((key,), "must be true or false")
            value = not value
        if own.setdefault(name, value) != value:
            raise InvalidValue((key,), f"is another way to write `{name}`, which has another value here. Keep one")
    return own
