"""`make test-live`: swarm against real models. docs/models.md says how to name them."""

import os
from pathlib import Path

import pytest
import yaml

from swarm.config.load import load_config
from swarm.config.root import Config
from swarm.models.window import is_local


def _models():
    """The entries under `models` in SWARM_LIVE_CONFIG, or else one for each key in the environment."""
    if not os.environ.get("SWARM_LIVE"):
        return {}
    if path := os.environ.get("SWARM_LIVE_CONFIG"):
        load_config(Path(path))
        return yaml.safe_load(Path(path).read_bytes()).get("models") or {}
    keys = {"api_key": "API_KEY", "base_url": "BASE_URL", "model": "MODEL"}
    return {
        vendor.lower(): {"provider": vendor}
        | {key: f"${{{vendor}_{name}}}" for key, name in keys.items() if os.environ.get(f"{vendor}_{name}")}
        for vendor in ("OPENAI", "ANTHROPIC")
        if os.environ.get(f"{vendor}_API_KEY")
    }


MODELS = _models()
NOT_ASKED_FOR = pytest.param(None, marks=pytest.mark.skip(reason="`make test-live` asks real models"))


@pytest.fixture(params=list(MODELS) or [None if os.environ.get("SWARM_LIVE") else NOT_ASKED_FOR])
def live(request, site):
    """Starts `swarm serve` on one real model, with changes to the agent and to the model."""
    if request.param is None:
        pytest.fail("There is no model. Set OPENAI_API_KEY or ANTHROPIC_API_KEY, or run: make test-live CONFIG=FILE")
    site.env |= {name: value for name, value in os.environ.items() if name.startswith(("OPENAI_", "ANTHROPIC_"))}
    settings = {key: value for key, value in MODELS[request.param].items() if key != "fallback"}

    def serve(agent=None, model=None):
        main = {"workspace": "work", "tools": ["read_file"], "skills": {"learn": False}, "budget": {"iterations": 8}}
        models = {"default": settings | {"outage_seconds": 60} | (model or {})}
        site.config.write_text(yaml.safe_dump({"models": models, "agents": {"main": main | (agent or {})}}))
        site.serve()

    serve.is_local = is_local(Config.model_validate({"models": {"it": _expanded(settings)}}).models["it"])
    return serve


def _expanded(settings):
    return {key: os.path.expandvars(settings[key]) for key in ("provider", "base_url") if key in settings}
