"""The parameters of a libpq URL that the driver does not know, and would send to the server as settings."""

import ssl
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

from swarm.core.errors import ConfigError

# swarm times its own statements and pings, names itself, and speaks UTF-8.
_NEEDLESS = (
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout"),
    *("application_name", "fallback_application_name", "client_encoding", "sslcompression"),
)
# The driver lacks these. Each has the values that ask for nothing.
_LACKING = {
    "channel_binding": ("prefer", "disable"),
    "gssencmode": ("prefer", "disable"),
    "load_balance_hosts": ("disable",),
    "sslsni": ("1",),
    "sslcertmode": ("allow",),
    "require_auth": (),
    "requirepeer": (),
    "hostaddr": (),
    "sslcrldir": (),
    "ssl": (),
}
_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_FILES = ("sslrootcert", "sslcert", "sslkey", "sslcrl")
_IN_THE_CONTEXT = ("sslmode", "sslrootcert")
_INSTEAD = {
    "channel_binding": " To be sure of the server, set sslmode=verify-full and sslrootcert=system instead.",
    "ssl": " For TLS, set sslmode=require instead.",
}


def for_driver(url: str, timeout: float) -> dict[str, Any]:
    """The arguments of `asyncpg.connect` that stand for a URL."""
    address, _, query = url.partition("?")
    given = {name: value for name, value in parse_qsl(query) if name not in _NEEDLESS}
    options: dict[str, Any] = {"timeout": timeout}
    for name, harmless in _LACKING.items():
        if name in given and given.pop(name) not in harmless:
            raise ConfigError(f"store: swarm cannot honour the URL's `{name}`. Remove it.{_INSTEAD.get(name, '')}")
    if seconds := given.pop("connect_timeout", None):
        if not seconds.isdecimal():
            raise ConfigError("store: the URL's `connect_timeout` must be a whole number of seconds.")
        options["timeout"] = int(seconds) or timeout
    if given.get("sslrootcert") == "system":
        options["ssl"] = _trusting_the_system(given)
    kept = {name: value for name, value in given.items() if "ssl" not in options or name not in _IN_THE_CONTEXT}
    return options | {"dsn": f"{address}?{urlencode(kept, quote_via=quote)}" if kept else address}


def tls_fault(url: str) -> str | None:
    """What is wrong with the TLS parameters of a URL that the driver has refused. Its own errors do not name them."""
    given = dict(parse_qsl(url.partition("?")[2]))
    if (mode := given.get("sslmode", "prefer")) not in _MODES:
        return f"store: the URL's `sslmode` must be one of {', '.join(_MODES)}."
    if mode.startswith("verify") and "sslrootcert" not in given:
        return f"store: sslmode={mode} needs `sslrootcert` in the URL: a file, or `system`."
    for name in _FILES:
        if given.get(name, "system") != "system" and not Path(given[name]).exists():
            return f"store: the URL's `{name}` names {given[name]}, and there is no such file."
    return None


def _trusting_the_system(given: dict[str, str]) -> ssl.SSLContext:
    if given.get("sslmode", "verify-full") != "verify-full":
        raise ConfigError("store: with `sslrootcert=system`, the URL's `sslmode` must be verify-full.")
    if others := [name for name in given if name.startswith("ssl") and name not in _IN_THE_CONTEXT]:
        raise ConfigError(f"store: with `sslrootcert=system`, swarm cannot honour `{others[0]}`. Name a file instead.")
    return ssl.create_default_context()
