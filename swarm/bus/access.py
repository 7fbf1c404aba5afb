"""Authenticating to a broker: TLS, key files, and advice when connecting fails."""

import re
import ssl
from pathlib import Path

from swarm.config.broker import Broker
from swarm.core.errors import Unavailable
from swarm.core.text import Masker, encoding_of

_SEED = r"\bSU[A-Z2-7]{56}\b"
_JWT = r"\beyJ[\w-]+\.[\w-]+\.[\w-]+"


def tls_context(broker: Broker) -> ssl.SSLContext | None:
    """The files are read at each connection, so a renewed certificate needs no restart."""
    if not (broker.ca or broker.cert or any(url.startswith(("tls:", "mqtts:")) for url in broker.url)):
        return None
    try:
        context = ssl.create_default_context(cafile=broker.ca)
        if broker.cert:
            context.load_cert_chain(broker.cert, broker.key, password="")  # never ask at the terminal
    except OSError as error:
        files = ", ".join(str(path) for path in (broker.ca, broker.cert, broker.key) if path)
        raise Unavailable(f"Cannot load {files}: {error}. bus.ca, bus.cert and bus.key are plain PEM files.") from None
    return context


def read_seed(path: Path) -> str:
    return _find(path, _SEED, "a user's nkey seed, a line that starts with SU")


def read_credentials(path: Path) -> str:
    """A `.creds` file, made clean: nats-py loops for ever on one with no JWT, and misreads one with CRLF."""
    jwt = _find(path, _JWT, "a user's JWT")
    return f"-----BEGIN NATS USER JWT-----\n{jwt}\n-----BEGIN USER NKEY SEED-----\n{read_seed(path)}\n"


def _find(path: Path, pattern: str, what: str) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise Unavailable(f"Cannot sign in with {path}: {error.strerror}.") from None
    if not (found := re.search(pattern, data.decode(encoding_of(data), "replace"))):
        raise Unavailable(f"Cannot sign in with {path}: it lacks {what}.")
    return found[0]


def unreachable(broker: Broker, error: BaseException) -> Unavailable:
    mask = Masker(secret.get_secret_value() for secret in (broker.password, broker.token) if secret)
    said = mask(str(error)).removeprefix("nats: ").rstrip(".") or type(error).__name__
    if any(word in said.lower() for word in ("authoriz", "authoris", "authentic", "password")):
        advice = "Check the credentials under `bus`."
    elif any(word in said.lower() for word in ("ssl", "tls", "certificate", "secure")):
        advice = "Check that the broker offers TLS, that bus.ca signed its certificate, and that this names the host."
    elif "protocol" in said.lower() and broker.kind == "mqtt":
        advice = "For an older broker, set bus.mqtt_version to 3.1.1."
    else:
        advice = "Check that the broker is running, its address, and whether it needs TLS."
    return Unavailable(f"Cannot connect to {broker.where}: {said}. {advice}")
