"""Workers on PostgreSQL, with fsync, and NATS: what they finish, and what an iteration asks of the store.

writes    round trips, rows and bytes for one iteration and for one run. Counts, which no load on the machine changes.
cpu       what an iteration costs a busy worker, and the database
distance  iterations a second with a model that answers at once, and the database 0, 2 and 10 ms away
scaling   runs a second with a slow model and few slots, of one worker and of four, with the database 2 ms away
dbos      iterations a second of one worker, and of pydantic-ai on DBOS, on the same server
failover  seconds from a worker's death until another has its run
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from subprocess import PIPE

from benchmarks import rig
from benchmarks.peers import DBOS, python_of
from tests.support.brokers import NatsServer
from tests.support.postgres import Postgres
from tests.support.waiting import eventually

_LEASE_SECONDS = 15
_STEPS = 19  # so that a run has 20 iterations
_SENT_WITH_OTHERS = "^(set local|commit|insert into archive)"
_COUNTS = {
    "commits": "sum(calls) FILTER (WHERE query ~* '^insert into swarm_receipts')",
    "round trips": f"sum(calls) FILTER (WHERE toplevel AND query !~* '{_SENT_WITH_OTHERS}')",
    "rows written": r"sum(rows) FILTER (WHERE query ~* '^\s*(insert|update|delete)')",
    "bytes of WAL": "sum(wal_bytes) FILTER (WHERE toplevel)",
}


class Fleet:
    def __init__(self, postgres: Postgres, url: str, broker: NatsServer, workers: list) -> None:
        self.workers = workers
        self._postgres, self._url, self._peer = postgres, url, broker.peer()
        self._results = self._peer.listen("swarm.result.*")

    def sql(self, statement: str) -> str:
        return self._postgres.sql(statement, self._url)

    def publish(self, steps: int, latency_ms: int) -> None:
        self._peer.publish("swarm.task.main", {"prompt": f"steps={steps} latency={latency_ms}"})

    def batch(self, runs: int, steps: int, latency_ms: int = 0) -> float:
        """Seconds from the first task to the last result, with every answer checked."""
        self._results.clear()
        began = time.monotonic()
        for _ in range(runs):
            self.publish(steps, latency_ms)
        eventually(lambda: len(self._results) >= runs, timeout=1800)
        if (answers := {result["output"] for result in self._results}) != {f"done {steps}"}:
            raise SystemExit(f"Wrong answers: {answers}")
        return time.monotonic() - began


@contextmanager
def relayed(postgres: Postgres, url: str, delay_ms: float | None) -> Iterator[str]:
    """The URL of a database behind a relay that delays each round trip, or with `None` its own."""
    if delay_ms is None:
        yield url
        return
    with rig.process(sys.executable, "-m", "benchmarks.delay", postgres.port, delay_ms, stdout=PIPE) as relay:
        yield url.replace(f":{postgres.port}/", f":{relay.stdout.readline().strip()}/")


@contextmanager
def fleet(
    postgres: Postgres, model: str, workers: int, slots: int, delay_ms: float | None = None, **agent: object
) -> Iterator[Fleet]:
    with ExitStack() as exits:
        folder, url = Path(exits.enter_context(tempfile.TemporaryDirectory())), postgres.create()
        exits.callback((broker := NatsServer(folder / "nats").start()).stop)
        config = {
            "store": exits.enter_context(relayed(postgres, url, delay_ms)),
            "bus": broker.url,
            "plugins": [str(rig.CONTENDERS / "lookup.py")],
            "limits": {"concurrent_runs": slots, "lease_seconds": _LEASE_SECONDS},
            "models": {"default": {"base_url": model, "model": "mock", "context_window": 1_000_000}},
            "agents": {"main": {"tools": ["lookup"], "skills": {"learn": False}} | agent},
        }
        (file := folder / "agents.yaml").write_text(json.dumps(config))
        log = exits.enter_context((folder / "log").open("w"))
        serve = (sys.executable, "-m", "swarm", "serve", "--config", file, "--home")
        started = [exits.enter_context(rig.process(*serve, folder / f"home{n}", stderr=log)) for n in range(workers)]
        eventually(lambda: Path(log.name).read_text().count("Ready.") == workers)
        ready = Fleet(postgres, url, broker, started)
        ready.batch(workers * 2, steps=1)
        yield ready


def writes(postgres: Postgres, model: str, _options: argparse.Namespace) -> None:
    """One run at a time, so that no commit is shared. An iteration is the difference between long and short runs."""
    runs, steps = 10, 80
    postgres.sql("ALTER SYSTEM SET shared_preload_libraries = pg_stat_statements")
    postgres.stop()
    postgres.start()
    postgres.sql("ALTER SYSTEM SET pg_stat_statements.track = 'all'")
    postgres.sql("SELECT pg_reload_conf()")
    with fleet(postgres, model, workers=1, slots=8) as one:
        one.sql("CREATE EXTENSION pg_stat_statements")

        def counted(steps: int) -> list[float]:
            one.sql("SELECT pg_stat_statements_reset()")
            for _ in range(runs):
                one.batch(1, steps)
            totals = one.sql(f"SELECT {', '.join(_COUNTS.values())} FROM pg_stat_statements")
            return [float(total) / runs for total in totals.split("|")]

        print(f"{'':<26}{'an iteration':>14}{'a run, besides':>16}")
        for name, short, long in zip(_COUNTS, counted(0), counted(steps), strict=True):
            each = (long - short) / steps
            print(f"{name:<26}{each:>14.1f}{short - each:>16.1f}")


def cpu(postgres: Postgres, model: str, options: argparse.Namespace) -> None:
    """With all runs at once, and until the search index has caught up."""
    runs, samples = options.runs or 600, []
    is_indexed = "SELECT max(id) >= (SELECT max(id) FROM journal WHERE kind = 'Reply') FROM archive"
    for _ in range(options.repeats):
        with fleet(postgres, model, workers=1, slots=runs) as one:
            both = rig.Contender(one.workers[0]), rig.Contender(postgres.process)
            one.batch(runs // 10, steps=1)
            before = [each.cpu_seconds() for each in both]
            one.batch(runs, _STEPS)
            rig.until(lambda: one.sql(is_indexed) == "t", pause=2)
            time.sleep(1)  # until that question's session has ended
            spent = (each.cpu_seconds() - earlier for each, earlier in zip(both, before, strict=True))
            samples.append([seconds * 1000 / (runs * (_STEPS + 1)) for seconds in spent])
    worker, database = map(median, zip(*samples, strict=True))
    print(f"An iteration takes {worker:.2f} ms of the worker's CPU, and {database:.2f} ms of the database's.")


def distance(postgres: Postgres, model: str, options: argparse.Namespace) -> None:
    """Two workers with a slot for every run. With no delay they pass through the relay too, as it costs CPU."""
    runs, rates = options.runs or 600, {0: [], 2: [], 10: []}
    caps = {"daily": {"tokens": 10**12}} if options.capped else {}
    for _ in range(options.repeats):
        for delay, samples in rates.items():
            with fleet(postgres, model, 2, runs, delay, **caps) as two:
                two.batch(runs // 10, steps=1)  # each connection has yet to prepare its statements
                samples.append(runs * (_STEPS + 1) / two.batch(runs, _STEPS))
    for delay, samples in rates.items():
        print(f"{delay:>2} ms: {median(samples):.0f} iterations a second, {median(samples) / median(rates[0]):.0%}.")


def scaling(postgres: Postgres, model: str, options: argparse.Namespace) -> None:
    each, rates = options.runs or 96, {1: [], 4: []}
    for _ in range(options.repeats):
        for workers, samples in rates.items():
            with fleet(postgres, model, workers, slots=8, delay_ms=2) as some:
                some.batch(16 * workers, steps=1)
                samples.append(each * workers / some.batch(each * workers, steps=3, latency_ms=500))
    one, four = map(median, rates.values())
    print(f"1 worker: {one:.2f} runs a second. 4 workers: {four:.2f}, which is {four / one:.2f} times as many.")


def dbos(postgres: Postgres, model: str, options: argparse.Namespace) -> None:
    """One process each, warmed up, with all runs at once. swarm's tasks and results pass through NATS besides."""
    runs, python, ours, theirs = options.runs or 60, python_of("DBOS"), [], []
    for _ in range(options.repeats):
        with fleet(postgres, model, workers=1, slots=runs) as one:
            one.batch(runs, steps=1)
            ours.append(runs * (_STEPS + 1) / one.batch(runs, _STEPS))
        with rig.script(DBOS[0], python, model, env={"BENCHMARK_DATABASE": postgres.create()}) as peer:
            peer.batch(1, runs)
            began = time.monotonic()
            peer.batch(_STEPS, runs)
            theirs.append(runs * (_STEPS + 1) / (time.monotonic() - began))
    ratio = median(ours) / median(theirs)
    print(f"swarm: {median(ours):.0f} iterations a second. DBOS: {median(theirs):.0f}. That is {ratio:.1f} times.")


def failover(postgres: Postgres, model: str, options: argparse.Namespace) -> None:
    def once() -> float:
        with fleet(postgres, model, workers=2, slots=8) as two:
            holder = "SELECT pid FROM workers w JOIN runs r ON r.worker = w.id"
            two.publish(steps=0, latency_ms=600_000)
            pid = eventually(lambda: two.sql(holder))
            next(worker for worker in two.workers if worker.pid == int(pid)).kill()
            began = time.monotonic()
            eventually(lambda: two.sql(holder) not in ("", pid))
            return time.monotonic() - began

    longest = max(once() for _ in range(options.repeats))
    print(f"A killed worker's run moved on within {longest:.1f} s. The lease is {_LEASE_SECONDS} s.")


def main() -> None:
    parts = {part.__name__: part for part in (writes, cpu, distance, scaling, dbos, failover)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--runs", type=int, help="in a batch; for `scaling`, for each worker")
    parser.add_argument("--capped", action="store_true", help="for `distance`: put all runs under one daily cap")
    options = parser.parse_args()
    with rig.mock() as model:
        for name in [options.only] if options.only else parts:
            with Postgres(durable=True) as postgres:
                parts[name](postgres, model, options)


if __name__ == "__main__":
    main()
