"""Makes providers from the configuration."""

import logging
from collections.abc import Callable, Mapping

from swarm.config.models import Model, model_from_environment
from swarm.config.root import Config
from swarm.core.errors import ConfigError
from swarm.models.adapters import provider_for
from swarm.models.route import Route
from swarm.models.traffic import Traffic, serving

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
    """One route for each model's settings, shared by all runs, and kept across reloads that leave them alone."""

    def __init__(self) -> None:
        self.attended = False  # this is a `swarm run` with no daemon, so somebody waits at a terminal
        self.on_room: Callable[[], None] = lambda: None  # called when a model may take more than it could
        self.make = provider_for  # a simulation has its own
        self._traffic: list[Traffic] = []
        self._routes: dict[Traffic, Route] = {}  # each is made at its first request

    def traffic(self, name: str, model: Model) -> Traffic:
        for traffic in reversed(self._traffic):
            if traffic.name == name and (traffic.model is model or traffic.model == model):
                traffic.model = model  # after a reload, the next look-up is by identity again
                return traffic
        self._traffic.append(traffic := Traffic(name, model, lambda: self.on_room()))
        traffic.has_answered = False if self.attended else None
        return traffic

    def route(self, name: str, model: Model) -> Route:
        if (traffic := self.traffic(name, model)) not in self._routes:
            self._routes[traffic] = Route(traffic, self.make(name, model))
        return self._routes[traffic]

    def chain(self, name: str, models: Mapping[str, Model]) -> list[Route]:
        return [self.route(each, models[each]) for each in chain_of(name, models)]

    def serving(self, name: str, models: Mapping[str, Model], now: float) -> Traffic | None:
        chain = [self.traffic(each, models[each]) for each in chain_of(name, models)]
        return serving(chain, self.outage_seconds(models[name]), now)

    def outage_seconds(self, model: Model) -> float:
        if model.outage_seconds is not None:
            return model.outage_seconds
        return 0.0 if not model.retries else 60.0 if self.attended else 3600.0

    def forget(self, run: str, *, has_ended: bool) -> None:
        """A run has given up its slot."""
        for traffic in self._traffic:
            traffic.gate.forget(run)
            if has_ended:
                traffic.breaker.failing.pop(run, None)

    def reconsider(self) -> None:
        """Have every model that is away tried again, and every run that waits at a gate look at how things stand."""
        for traffic in self._traffic:
            traffic.breaker.reconsider()
            traffic.gate.turn_back()

    async def close(self) -> None:
        for route in self._routes.values():
            await route.settings.close()
