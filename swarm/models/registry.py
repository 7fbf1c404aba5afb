"""Makes providers from the configuration."""

import logging

from swarm.config.models import Model, model_from_environment
from swarm.config.root import Config
from swarm.core.entries import Setup, Target
from swarm.core.errors import ConfigError
from swarm.models.base import Encoder, Provider
from swarm.models.openai import ChatEncoder, OpenAI

log = logging.getLogger(__name__)


def with_default_model(config: Config, *, allow_local: bool) -> Config:
    """If the file names no model, choose one and say which."""
    if config.models:
        return config
    if found := model_from_environment():
        model, why = found
    elif allow_local:
        model, why = Model(provider="local"), "no API key is set; this small model is for a first look"
    else:
        raise ConfigError(
            "No model is configured. Add one under `models` in agents.yaml (`swarm init` writes an example), "
            "or set OPENAI_API_KEY. For the small local model, write `models: {default: {provider: local}}`."
        )
    log.info("No model is configured. Using %s (%s), as %s.", model.model, model.provider, why)
    return config.model_copy(update={"models": {"default": model}})


def encoder_for(target: Target, setup: Setup) -> Encoder:
    return ChatEncoder(target, setup)


class Providers:
    """One provider for each model's settings, shared by all runs, and kept across reloads that leave them alone."""

    def __init__(self) -> None:
        self._made: list[tuple[str, Model, Provider]] = []

    def get(self, name: str, model: Model) -> Provider:
        for made_name, made_model, provider in self._made:
            if made_name == name and (made_model is model or made_model == model):
                return provider
        self._made.append((name, model, provider := _make(name, model)))
        return provider

    async def close(self) -> None:
        for _, _, provider in self._made:
            await provider.close()


def _make(name: str, model: Model) -> Provider:
    if model.provider == "local":
        from swarm.models.local import LocalModel

        return LocalModel(name, model)
    return OpenAI(name, model)
