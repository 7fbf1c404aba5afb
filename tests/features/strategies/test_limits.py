import pytest

from swarm.config.load import load_config
from swarm.core.errors import ConfigError
from swarm.features import FEATURES
from tests.features.strategies.support import asked
from tests.support.site import toolbox_of

TOOLS_ONLY = {
    "strategy": "graph",
    "tools": ["shell"],
    "graph": {"nodes": {"a": {"tool": "shell", "arguments": {"command": "true"}}}},
}


def test_a_steer_for_a_queued_graph_without_agents_is_refused_with_no_daemon(site):
    site.configure(TOOLS_ONLY)
    site.cli("submit", "go", "--id", "t1")
    assert "asks no model" in site.cli("steer", "t1", "Wait!", code=2).stderr


def test_a_run_in_a_graph_fails_where_strategies_are_off_the_list(site, model):
    site.configure(TOOLS_ONLY)
    site.start()
    request = asked(site, id := site.submit("go"))
    site.stop()
    site.start(features=[each for each in FEATURES if not each.package.endswith("strategies")])
    site.ask("approvals.approve", id=request["id"])
    assert site.wait(id)["cause"] == "config" and not model.requests


@pytest.mark.parametrize("user", [{"verify": {"judge": "free"}}, {"compression": {"model": "free"}}])
def test_a_schedules_cost_cap_needs_prices_of_its_agents_other_models(site, model, user):
    models = {"default": {"price": {"input": 1, "output": 1}}, "free": {"base_url": model.url}}
    site.configure(user, models=models, schedules={"s": {"every": "1h", "prompt": "x", "budget": {"cost": 1}}})
    with pytest.raises(ConfigError, match=r"schedules.s.budget.cost: .* 'free' has none"):
        toolbox_of(load_config(site.config))
