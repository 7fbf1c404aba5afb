"""Running a file's cases against each variant."""

import asyncio
from collections.abc import Callable, Iterator, Sequence

from swarm.config.document import Key
from swarm.config.root import Config
from swarm.core.errors import ConfigError, Refused, suggest
from swarm.core.text import Json
from swarm.daemon.intake import choose_agent
from swarm.features.evals.cases import CallCheck, Case, Suite
from swarm.features.evals.checks import unknown_argument
from swarm.features.evals.trial import Trial, TrialWorker, Variant, run_trial


async def run_suite(
    suite: Suite, cases: Sequence[Case], variants: Sequence[Variant], repeat: int, on_trial: Callable[[Trial], None]
) -> list[Trial]:
    """Raises `ConfigError` for a mistake in the file, before any model is asked."""
    judged_by, slots = await _check(suite, variants), asyncio.Semaphore(suite.concurrent)

    async def run(case: Case, variant: Variant, attempt: int) -> Trial:
        async with slots:
            on_trial(trial := await run_trial(suite, case, variant, attempt, judged_by))
            return trial

    async with asyncio.TaskGroup() as group:
        trials = [
            group.create_task(run(case, variant, attempt))
            for case in cases
            for variant in variants
            for attempt in range(1, repeat + 1)
        ]
    return [trial.result() for trial in trials]


async def _check(suite: Suite, variants: Sequence[Variant]) -> Config:
    """Gives the first variant's configuration, with its own models."""
    configs, tools, servers = [], dict[str, list[Json]](), set[str]()
    for variant in variants:
        async with TrialWorker(Variant(variant.name, variant.config)) as worker:
            configs.append(config := worker.node.config)
            toolbox = worker.node.harness.toolbox
        for each in (*toolbox.tools.values(), *toolbox.internal.values()):
            tools.setdefault(each.name, []).append(each.parameters)
        servers |= {*config.mcp}
        if variant.model and variant.model not in config.models:
            raise ConfigError(f"--model: there is no model {variant.model!r}. {suggest(variant.model, config.models)}")
        _check_agents(suite, config)
    if suite.judge and suite.judge not in (models := configs[0].models):
        raise suite.document.error(("judge",), f"there is no model {suite.judge!r}. {suggest(suite.judge, models)}")
    for key, name in _tool_names(suite):  # under `no_calls`, a misspelt one would always pass
        if name not in tools and name.partition("__")[0] not in servers:
            raise suite.document.error(key, f"there is no tool named {name!r}. {suggest(name, tools)}")
    for key, check in _call_checks(suite):
        problems = [unknown_argument(check, schema) for schema in tools.get(check.tool, ())]
        if problems and all(problems):  # the variants' tools may differ
            raise suite.document.error((*key, "arguments"), str(problems[0]))
    return configs[0]


def _check_agents(suite: Suite, config: Config) -> None:
    for index, case in enumerate(suite.cases):
        try:
            choose_agent(list(config.agents), case.agent or suite.agent)
        except Refused as error:
            key: Key = ("agent",) if suite.agent and not case.agent else ("cases", index, "agent")
            raise suite.document.error(key, str(error)) from None


def _tool_names(suite: Suite) -> Iterator[tuple[Key, str]]:
    for index, case in enumerate(suite.cases):
        yield from ((("cases", index, "approve"), name) for name in case.approve)
    yield from ((key, check.tool) for key, check in _call_checks(suite))


def _call_checks(suite: Suite) -> Iterator[tuple[Key, CallCheck]]:
    for index, case in enumerate(suite.cases):
        for key, checks in (("calls", case.expect.calls), ("no_calls", case.expect.no_calls)):
            yield from ((("cases", index, "expect", key, place), each) for place, each in enumerate(checks))
