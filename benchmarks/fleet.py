"""Workers on PostgreSQL, with fsync, and NATS: what three finish beside one, and what an iteration asks of the store.

writes    statements, rows and bytes for one iteration and for one run. Counts, which no load on the machine changes.
scaling   runs a second with a slow model and few slots
ceiling   iterations a second with a model that answers at once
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

from benchmarks import rig
from tests.support.brokers import NatsServer
from tests.support.postgres import Postgres
from tests.support.waiting import eventually

_LEASE_SECONDS = 15
_WRITES = r"query ~* '^\s*(insert|update|delete|with receipt)'"
_FRAMING = r"query ~* '^(begin|commit|rollback|with receipt)|clock_timestamp'"
_COUNTS = {
    "commits": "sum(calls) FILTER (WHERE query ~* '^with receipt')",
    "statements of operations": f"sum(calls) FILTER (WHERE NOT {_FRAMING})",
    "rows written": f"sum(rows) FILTER (WHERE {_WRITES} AND NOT {_FRAMING})",
    "bytes of WAL": "sum(wal_bytes)",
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
def fleet(postgres: Postgres, model: str, workers: int, slots: int) -> Iterator[Fleet]:
    with ExitStack() as exits:
        folder, url = Path(exits.enter_context(tempfile.TemporaryDirectory())), postgres.create()
        exits.callback((broker := NatsServer(folder / "nats").start()).stop)
        config = {
            "store": url,
            "bus": broker.url,
            "plugins": [str(rig.CONTENDERS / "lookup.py")],
            "limits": {"concurrent_runs": slots, "lease_seconds": _LEASE_SECONDS},
            "models": {"default": {"base_url": model, "model": "mock", "context_window": 1_000_000}},
            "agents": {"main": {"tools": ["lookup"], "skills": {"learn": False}}},
        }
        (file := folder / "agents.yaml").write_text(json.dumps(config))
        log = exits.enter_context((folder / "log").open("w"))
        serve = (sys.executable, "-m", "swarm", "serve", "--config", file, "--home")
        started = [exits.enter_context(rig.process(*serve, folder / f"home{n}", stderr=log)) for n in range(workers)]
        eventually(lambda: Path(log.name).read_text().count("Ready.") == workers)
        ready = Fleet(postgres, url, broker, started)
        ready.batch(workers * 2, steps=1)
        yield ready


def writes(postgres: Postgres, model: str, _repeats: int) -> None:
    """One run at a time, so that no commit is shared. An iteration is the difference between long and short runs."""
    runs, steps = 10, 80
    postgres.sql("ALTER SYSTEM SET shared_preload_libraries = pg_stat_statements")
    postgres.stop()
    postgres.start()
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


def scaling(postgres: Postgres, model: str, repeats: int) -> None:
    runs, rates = 96, {1: [], 3: []}
    for _ in range(repeats):
        for workers, samples in rates.items():
            with fleet(postgres, model, workers, slots=8) as some:
                samples.append(runs / some.batch(runs, steps=3, latency_ms=500))
    one, three = map(median, rates.values())
    print(f"1 worker: {one:.2f} runs a second. 3 workers: {three:.2f}, which is {three / one:.2f} times as many.")


def ceiling(postgres: Postgres, model: str, repeats: int) -> None:
    runs, steps = 300, 19
    for workers in (1, 3):
        with fleet(postgres, model, workers, slots=100) as some:
            seconds = median(some.batch(runs, steps) for _ in range(repeats))
        print(f"{workers} at work: {runs * (steps + 1) / seconds:.0f} iterations a second.")


def failover(postgres: Postgres, model: str, repeats: int) -> None:
    def once() -> float:
        with fleet(postgres, model, workers=2, slots=8) as two:
            holder = "SELECT pid FROM workers w JOIN runs r ON r.worker = w.id"
            two.publish(steps=0, latency_ms=600_000)
            pid = eventually(lambda: two.sql(holder))
            next(worker for worker in two.workers if worker.pid == int(pid)).kill()
            began = time.monotonic()
            eventually(lambda: two.sql(holder) not in ("", pid))
            return time.monotonic() - began

    longest = max(once() for _ in range(repeats))
    print(f"A killed worker's run moved on within {longest:.1f} s. The lease is {_LEASE_SECONDS} s.")


def main() -> None:
    parts = {part.__name__: part for part in (writes, scaling, ceiling, failover)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with rig.mock() as model:
        for name in [options.only] if options.only else parts:
            with Postgres(durable=True) as postgres:
                parts[name](postgres, model, options.repeats)


if __name__ == "__main__":
    main()
