"""How the two servers are trusted."""

import ssl

from swarm.config.mail import Mail
from swarm.core.errors import ConfigError


def context_for(settings: Mail) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=settings.ca_file)
    except OSError as error:
        raise ConfigError(f"{settings.ca_file} cannot be read as certificates: {error.strerror}") from None
