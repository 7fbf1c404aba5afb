"""Prometheus metrics. All the work is done when they are asked for, so a daemon that nobody scrapes pays nothing."""

import asyncio
import time
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from prometheus_client import CollectorRegistry, Gauge, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from swarm.core.entries import Ended, Ordered, Reply, SideCall, Target, ToolResult, tag_of
from swarm.core.text import Json
from swarm.core.waits import Wait
from swarm.features.observe import gauges, history
from swarm.store import journal
from swarm.store.base import Store

MOST_LABEL_VALUES = 100
OTHER = "(other)"  # no agent, model or tool can have this name
MOST_ENTRIES = 100_000  # for one scrape; the histograms leave out any before those
_BATCH = 2000
_MOST_REMEMBERED = 20_000
_LAG_PERIOD = 2.0
_KINDS = [tag_of(kind) for kind in (Target, Reply, Ordered, SideCall, ToolResult, Ended)]
_SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900)
_LAGS = (0.001, 0.005, 0.025, 0.1, 0.5, 1, 5)
_ITERATIONS = (1, 2, 3, 5, 10, 20, 50, 90, 200, 500)


class Meter:
    """The store gives counters and gauges. The histograms are of what the journal has gained since `since`."""

    def __init__(self, store: Store, since: float) -> None:
        self._store, self._since = store, since
        self._after = 0
        self._reading = asyncio.Lock()
        self._models: OrderedDict[int, str] = OrderedDict()  # by session
        self._tools: OrderedDict[tuple[int, str], str] = OrderedDict()  # by session and open call
        self._labels: defaultdict[str, set[str]] = defaultdict(set)
        self._registry = CollectorRegistry()
        self._iterations = self._histogram("run_iterations", "Iterations of each run that ended.", _ITERATIONS, "agent")
        self._model_time = self._histogram("model_seconds", "Length of each answered model call.", _SECONDS, "model")
        self._tool_time = self._histogram("tool_seconds", "Length of each tool call that ran.", _SECONDS, "tool")
        self._lag = self._histogram("event_loop_lag_seconds", "How late a timer of this daemon fires.", _LAGS)
        self._ready = Gauge("swarm_ready", "This daemon's checks, as in /readyz.", ["check"], registry=self._registry)

    async def text(self, agents: Sequence[str], readiness: Mapping[str, bool], models: Mapping[str, Json]) -> str:
        for check, passed in readiness.items():
            self._ready.labels(check).set(passed)
        async with self._reading:
            await self._catch_up()
        stored = _Stored(await self._store.read(gauges.read, agents), agents)
        return (generate_latest(stored) + generate_latest(_Models(models)) + generate_latest(self._registry)).decode()

    async def watch_loop(self) -> None:
        pause = 0.0
        while True:
            due = time.monotonic() + pause
            await asyncio.sleep(pause)
            self._lag.observe(max(0.0, time.monotonic() - due))
            pause = _LAG_PERIOD

    def _histogram(self, name: str, about: str, buckets: Sequence[float], *labels: str) -> Histogram:
        return Histogram(f"swarm_{name}", about, labels, buckets=buckets, registry=self._registry)

    async def _catch_up(self) -> None:
        latest = await journal.settled(self._store)
        self._after = max(self._after, latest - MOST_ENTRIES)
        while self._after < latest:
            until = min(latest, self._after + _BATCH)
            for seen in await self._store.read(history.entries_between, self._after, until, self._since, _KINDS):
                await self._count(seen)
                self._after = seen.id  # a scraper that hangs up has nothing counted twice
            self._after = until
            for remembered in (self._models, self._tools):
                while len(remembered) > _MOST_REMEMBERED:
                    remembered.popitem(last=False)

    async def _count(self, seen: history.AgentEntry) -> None:
        match entry := seen.entry:
            case Target():
                self._models[seen.session] = entry.name
            case Reply() | Ordered():
                self._tools.update({(seen.session, call.id): call.name for call in entry.calls})
                if isinstance(entry, Reply) and entry.digest:
                    self._model_time.labels(self._label("model", await self._model_of(seen))).observe(entry.seconds)
            case SideCall():
                self._model_time.labels(self._label("model", entry.model)).observe(entry.seconds)
            case ToolResult():
                name = self._tools.pop((seen.session, entry.call), OTHER)
                if entry.seconds:  # a name that the model made up never runs
                    self._tool_time.labels(self._label("tool", name)).observe(entry.seconds)
            case Ended():
                self._iterations.labels(self._label("agent", seen.agent)).observe(seen.iterations)

    async def _model_of(self, seen: history.AgentEntry) -> str:
        if seen.session not in self._models:
            name = await self._store.read(history.model_at, seen.session, seen.id)
            self._models[seen.session] = name or OTHER
        return self._models[seen.session]

    def _label(self, label: str, value: str) -> str:
        known = self._labels[label]
        if len(known) < MOST_LABEL_VALUES:
            known.add(value)
        return value if value in known else OTHER


@dataclass
class _Models:
    """How each model fares in this daemon."""

    reports: Mapping[str, Json]

    def collect(self) -> Iterator[Metric]:
        reports, gauge = self.reports.items(), partial(GaugeMetricFamily, labels=["model"])
        away = {(name,): float(bool(each["trouble"])) for name, each in reports}
        paces = {(name,): each["pace"] for name, each in reports if each["pace"]}
        in_flight = {(name,): each["in_flight"] for name, each in reports}
        sent = {(name, outcome): count for name, each in reports for outcome, count in each["requests"].items()}
        yield _family(gauge("swarm_model_away", "1 while the model gets only probes."), away)
        yield _family(gauge("swarm_model_pace", "Requests a minute to which it is held."), paces)
        yield _family(gauge("swarm_model_in_flight", "Requests that it has yet to answer."), in_flight)
        yield _family(CounterMetricFamily("swarm_model_requests", "By outcome.", labels=["model", "outcome"]), sent)


@dataclass
class _Stored:
    """The store's figures. Agents that the configuration no longer has are counted as one."""

    figures: gauges.Gauges
    agents: Sequence[str]

    def collect(self) -> Iterator[Metric]:
        figures, gauge = self.figures, GaugeMetricFamily
        live = Counter({(agent, status): 0 for agent in self.agents for status in ("queued", "running", "waiting")})
        for tally in figures.unfinished:
            live[self._agent(tally.agent), tally.status] += tally.runs
        ended = {(status,): runs for status, runs in figures.ended.items()}
        messages = {(lane,): count for lane, (count, _) in figures.outbox.items()}
        age = max((age for _, age in figures.outbox.values()), default=0)
        yield _family(CounterMetricFamily("swarm_runs_ended", "Runs that have ended.", labels=["status"]), ended)
        yield _family(gauge("swarm_runs", "Runs that have not ended.", labels=["agent", "status"]), live)
        yield gauge("swarm_queue_depth", "Top-level tasks that have yet to start.", figures.queued)
        yield gauge("swarm_queue_age_seconds", "Age of the oldest task that has yet to start.", figures.queue_age)
        held = {(wait.value,): figures.holds.get(wait, 0) for wait in Wait}
        yield _family(gauge("swarm_runs_held", "Runs that wait, by what for.", labels=["reason"]), held)
        yield from self._spending()
        yield _family(gauge("swarm_outbox_letters", "What has yet to be sent.", labels=["lane"]), messages)
        yield gauge("swarm_outbox_age_seconds", "Age of the oldest thing that has yet to be sent.", age)
        yield gauge("swarm_schedule_lag_seconds", "How late scheduled runs start.", figures.schedule_lag)
        yield gauge("swarm_approvals_open", "Calls and questions that wait for a person.", figures.approvals[0])
        yield gauge("swarm_approval_age_seconds", "Age of the oldest of those.", figures.approvals[1])
        yield gauge("swarm_dead_letters", "Refused tasks that are kept.", figures.dead_letters)
        yield CounterMetricFamily("swarm_trigger_drops", "Messages over a trigger's cap.", figures.dropped_by_triggers)

    def _spending(self) -> Iterator[Metric]:
        def by_agent(measure: str) -> dict[tuple[str, ...], float]:
            sums: dict[tuple[str, ...], float] = defaultdict(float, {(agent,): 0.0 for agent in self.agents})
            for spent in self.figures.spent:
                sums[self._agent(spent.agent),] += getattr(spent, measure)
            return sums

        for name, measure, about in (
            ("iterations", "iterations", "Working turns of a model."),
            ("input_tokens", "input", "Tokens that models read, cached ones included."),
            ("cached_tokens", "cached", "Input tokens that came from a provider's cache."),
            ("output_tokens", "output", "Tokens that models wrote."),
            ("cost", "cost", "What model calls cost, in the unit of the models' prices."),
        ):
            yield _family(CounterMetricFamily(f"swarm_{name}", about, labels=["agent"]), by_agent(measure))
        cached = by_agent("cached")
        shares = {agent: cached[agent] / read if read else 0.0 for agent, read in by_agent("input").items()}
        yield _family(GaugeMetricFamily("swarm_cache_share", "Cached share of all input.", labels=["agent"]), shares)

    def _agent(self, name: str) -> str:
        return name if name in self.agents else OTHER


def _family(family: CounterMetricFamily | GaugeMetricFamily, values: Mapping[Any, float]) -> Metric:
    for labels, value in values.items():
        family.add_metric(labels, value)
    return family
