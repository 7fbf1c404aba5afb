"""Getting in at a broker: TLS, and what to tell someone who could not."""

import ssl

from swarm.config.broker import Broker
from swarm.core.errors import Unavailable
from swarm.core.text import Masker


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
