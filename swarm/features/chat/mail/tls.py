"""How the two servers are trusted."""

import ssl

from swarm.config.mail import Mail
from swarm.core.errors import ConfigError


def context_for(settings: Mail) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=settings.ca_file)
    except OSError as error:
        raise ConfigError(f"{settings.ca_file} cannot be read as certificates: {error.strerror}") from None


def explained(error: Exception, security: str) -> str:
    """Why a connection failed, with the setting that may mend it. The libraries wrap TLS's errors as text."""
    said = str(error).rstrip(".")
    if "CERTIFICATE_VERIFY_FAILED" in said:
        return f"{said}. Use the host's name that is on its certificate. If you signed that yourself, set `ca_file`."
    if security == "implicit" and ("WRONG_VERSION_NUMBER" in said or "record layer failure" in said):
        return f"{said}. That port does not start with TLS: try `tls: starttls`."
    if security != "implicit" and "timed out" in said.lower():
        return f"{said}. If that port starts with TLS, set `tls: implicit`."
    return said
