"""The caps that the configuration sets on spending, each named by its key."""

from collections.abc import Sequence

from swarm.config.agents import Agent, Allowance
from swarm.config.root import Config
from swarm.core.budget import Cap, Measure, Scope
from swarm.core.task import Budget, TreeCaps

_MEASURES: tuple[Measure, ...] = ("tokens", "cost")


def renewing_caps(config: Config, agent: Agent, user: str | None = None) -> list[Cap]:
    """The daily and monthly caps: on all the agent's runs, and on those of the user if there is one."""
    caps = _allowances("", agent.daily, agent.monthly)
    if user:
        caps += _allowances("per_user.", agent.per_user.daily, agent.per_user.monthly, config.own_names_of(user))
    return caps


def run_caps(config: Config, budget: Budget, tree: TreeCaps) -> list[Cap]:
    """The caps on one run and on its tree."""
    limits = config.limits
    table: tuple[tuple[str, Scope, Measure, float | None], ...] = (
        ("budget.tokens", "run", "tokens", budget.tokens),
        ("budget.cost", "run", "cost", budget.cost),
        ("limits.tree_iterations", "tree", "iterations", limits.tree_iterations),
        ("limits.tree_tokens", "tree", "tokens", limits.tree_tokens),
        ("limits.tree_cost", "tree", "cost", limits.tree_cost),
        ("tree.iterations", "tree", "iterations", tree.iterations),
        ("tree.tokens", "tree", "tokens", tree.tokens),
        ("tree.cost", "tree", "cost", tree.cost),
    )
    return [Cap(name, scope, measure, limit) for name, scope, measure, limit in table if limit]


def _allowances(prefix: str, daily: Allowance, monthly: Allowance, names: Sequence[str] = ()) -> list[Cap]:
    periods: dict[Scope, tuple[str, Allowance]] = {"day": ("daily", daily), "month": ("monthly", monthly)}
    return [
        Cap(f"{prefix}{key}.{measure}", period, measure, limit, tuple(names), allowance.alert_at)
        for period, (key, allowance) in periods.items()
        for measure in _MEASURES
        if (limit := getattr(allowance, measure))
    ]
