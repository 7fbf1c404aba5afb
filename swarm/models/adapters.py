"""Which adapter serves a model, and which encoder words requests for it."""

from swarm.config.models import Model
from swarm.core.entries import Setup, Target
from swarm.models.anthropic import Anthropic, MessagesEncoder
from swarm.models.base import Encoder, Provider
from swarm.models.openai import ChatEncoder, OpenAI
from swarm.models.responses import Responses, ResponsesEncoder


def provider_for(name: str, model: Model) -> Provider:
    if model.provider == "local":
        from swarm.models.local import LocalModel

        return LocalModel(name, model)
    if model.provider == "anthropic":
        return Anthropic(name, model)
    return Responses(name, model) if model.uses_responses else OpenAI(name, model)


def encoder_for(target: Target, setup: Setup) -> Encoder:
    if target.provider == "anthropic":
        return MessagesEncoder(target, setup)
    return ResponsesEncoder(target, setup) if target.options.get("api") == "responses" else ChatEncoder(target, setup)
