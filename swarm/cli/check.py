"""`swarm check`."""

from swarm.cli.common import note, say, say_json
from swarm.cli.options import AsJson
from swarm.config.home import find_config
from swarm.config.load import load_config
from swarm.config.models import model_from_environment
from swarm.config.root import Config
from swarm.daemon import wiring
from swarm.features import FEATURES
from swarm.models.local.provider import missing_extra


def check(as_json: AsJson = False) -> None:
    """Validate the configuration. Exits 2 if it is wrong."""
    path = find_config()
    config = load_config(path)
    _, warnings = wiring.checked_tools(config, FEATURES)
    warnings += _model_warnings(config)
    if as_json:
        say_json({"file": path and str(path), "agents": list(config.agents), "warnings": warnings})
        return
    for warning in warnings:
        note(f"warning: {warning}")
    subject = f"{path} is valid" if path else "There is no agents.yaml, so the defaults apply"
    say(f"{subject}. Agents: {', '.join(config.agents)}.")


def _model_warnings(config: Config) -> list[str]:
    falls_back = not config.models and not model_from_environment()
    warnings = ["No model is configured and no API key is set, so `swarm serve` will not start."] if falls_back else []
    if (falls_back or any(model.provider == "local" for model in config.models.values())) and (hint := missing_extra()):
        warnings.append(hint)
    return warnings
