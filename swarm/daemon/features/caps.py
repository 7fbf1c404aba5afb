"""Cost caps need prices."""

from swarm.config.root import Config
from swarm.tools.registry import Toolbox


def check(config: Config, toolbox: Toolbox) -> None:
    for name, agent in config.agents.items():
        model_name = config.model_of(agent)
        model = config.models.get(model_name)
        caps = {
            ("agents", name, "budget", "cost"): agent.budget.cost,
            ("agents", name, "daily", "cost"): agent.daily.cost,
            ("limits", "tree_cost"): config.limits.tree_cost,
        }
        for key, cap in caps.items():
            if cap and not (model and model.price):
                raise config.document.error(
                    key,
                    f"a cost cap needs a price, and the model {model_name!r} has none. "
                    "Give it `price: {input: ..., output: ...}`, each for a million tokens.",
                )
