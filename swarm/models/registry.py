"""Makes providers from the configuration."""

import logging
from collections.abc import Mapping

from swarm.config.models import Model, model_from_environment
from swarm.config.root import Config
from swarm.core.errors import ConfigError
from swarm.models.adapters import provider_for
from swarm.models.route import Route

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
            "or set OPENAI_API_KEY or ANTHROPIC_API_KEY. "
            "For the small local model, write `models: {default: {provider: local}}`."
        )
    log.info("No model is configured. Using %s (%s), as %s.", model.model, model.provider, why)
    return config.model_copy(update={"models": {"default": model}})


def chain_of(name: str, models: Mapping[str, Model]) -> list[str]:
    """A model and its fallbacks, then theirs, each once."""
    names = [name]
    for each in names:
        names += [other for other in dict.fromkeys(models[each].fallback) if other in models and other not in names]
    return names


class Providers:
    """One provider for each model's settings, shared by all runs, and kept across reloads that leave them alone."""

    def __init__(self) -> None:
        self.outage_seconds = 3600.0  # for a model that sets none
        self._routes: list[Route] = []

    def route(self, name: str, model: Model) -> Route:
        for route in self._routes:
            if route.name == name and (route.settings.configured is model or route.settings.configured == model):
                route.settings.configured = model  # after a reload, the next look-up is by identity again
                return route
        self._routes.append(Route(name, model, provider_for(name, model)))
        return self._routes[-1]

    def chain(self, name: str, models: Mapping[str, Model]) -> list[Route]:
        return [self.route(each, models[each]) for each in chain_of(name, models)]

    async def close(self) -> None:
        for route in self._routes:
            await route.settings.close()
