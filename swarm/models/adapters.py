"""Which adapter serves a model, and which encoder builds its requests."""

import inspect
import pkgutil
from typing import Any

from swarm.config import providers
from swarm.config.models import Model
from swarm.core.entries import Setup, Target
from swarm.core.errors import ConfigError
from swarm.models.anthropic import MessagesEncoder
from swarm.models.base import Encoder, Provider
from swarm.models.openai import ChatEncoder
from swarm.models.packaged import ModelProvider, Packaged
from swarm.models.responses import ResponsesEncoder


def provider_for(name: str, model: Model) -> Provider:
    adapter = load(model.provider)
    provider: Provider = adapter(name, model) if model.provider in providers.OWN else Packaged(name, model, adapter)
    if model.sees_images:
        provider.target.options["images"] = True
    return provider


def load(provider: str) -> Any:
    """Raises `ConfigError` if a package's provider is broken."""
    where = providers.find(provider).adapter
    try:
        adapter = pkgutil.resolve_name(where)
    except (Exception, SystemExit) as error:
        raise ConfigError(f"{where} could not be loaded: {error!r}") from error
    if not (provider in providers.OWN or (isinstance(adapter, type) and issubclass(adapter, ModelProvider))):
        raise ConfigError(f"{where} is not a subclass of swarm.ModelProvider")
    if inspect.isabstract(adapter):
        raise ConfigError(f"{where} must define `complete`")
    return adapter


def encoder_for(target: Target, setup: Setup) -> Encoder:
    """By the journal alone, so that a request can be rebuilt when its provider's package is gone."""
    if target.provider == "anthropic":
        return MessagesEncoder(target, setup)
    return ResponsesEncoder(target, setup) if target.options.get("api") == "responses" else ChatEncoder(target, setup)
