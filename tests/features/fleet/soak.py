"""Three workers, a NATS cluster and PostgreSQL, the faults that strike them, and the count of what went wrong."""

import json
import os
import random
import signal
import time
from collections import Counter
from contextlib import suppress

import nats

from tests.crash import defects, workload
from tests.crash.trial import CLEAN as CLEAN_TREES
from tests.crash.trial import Trial, named
from tests.support.model import call, say
from tests.support.site import Site
from tests.support.waiting import eventually

CLEAN = CLEAN_TREES | workload.CLEAN
CLEAN |= {"lost results": 0, "lost memory entries": 0, "repeated memory entries": 0, "double ticks": 0}
IN_FLIGHT = 24  # trees
STALL_SECONDS = 120  # without a tree ending, after which the rest count as lost


class Soak:
    """Each fault is a generator that strikes, yields the condition on which it ends, and mends."""

    def __init__(self, folder, model, postgres, brokers, seed):
        self.postgres, self.url, self.brokers, self.model = postgres, postgres.create(), brokers, model
        self.chance, self.struck = random.Random(seed), Counter()
        self.published, self.hurt, self._peer = [], {}, None
        sites = [Site(folder / f"host{number}", model, self.url) for number in range(3)]
        self.site, self.work = sites[0], workload.Workload(sites, places=4)
        self.workers = [self._worker(site) for site in sites]
        self.work.script(model)
        remember = named(lambda name, _: call("pay", name=name) + call("memory", action="add", text=f"<{name}>"))
        model.on("brisk", named(lambda name, _: call("book", name=name)), remember, say("done"))

    def run(self, trees):
        for worker in self.workers:
            worker.start(defects=defects.chosen())
        for worker in self.workers:
            eventually(worker.site.is_up)
            eventually(lambda site=worker.site: site.ask("daemon.status")["bus"]["connected"])
        faults = self._deal(max(1, trees // 120))
        spacing, ended, moved = trees / len(faults), 0, time.monotonic()
        while (faults or self.hurt or ended < trees) and time.monotonic() - moved < STALL_SECONDS:
            self._mend()
            due = spacing * (self.struck.total() + 1) if faults else trees
            if len(self.published) < min(due, trees, ended + IN_FLIGHT):
                self._publish(f"t{len(self.published)}")
                continue
            time.sleep(self.chance.uniform(0, 0.3))
            if faults and len(self.published) >= min(due, trees) and self._strike(faults[0]):
                faults.pop(0)
            if self.postgres not in self.hurt and (now := self._ended()) > ended:
                ended, moved = now, time.monotonic()
            self.model.requests.clear()
        self._mend(everything=True)

    def faults(self):
        eventually(self.site.is_up)
        self.site.ask("schedule.pause", name="tick")
        _patiently(lambda: self.count("runs WHERE finished IS NULL") + self.count("outbox") == 0)
        self.workers[0].accepted = self.published
        found = self.workers[0].faults() | {"lost results": self._lost_results(), "double ticks": self._double_ticks()}
        _patiently(lambda: not any(self._memory_faults().values()))  # the mirrors follow within moments
        return found | self._memory_faults() | self.work.faults(self.site)

    def count(self, rows):
        return int(self.postgres.sql(f"SELECT count(*) FROM {rows}", self.url))

    def logged(self, words):
        return sum(worker.site.log.count(words) for worker in self.workers)

    def close(self):
        self.work.close()
        for worker in self.workers:
            worker.kill()
            worker.site.close()

    def kill_for_long(self, worker):
        pid = worker.pid
        worker.kill()
        yield lambda: self._is_retired(pid)
        _restart(worker)

    def kill_and_restart(self, worker):
        worker.kill()
        yield lambda: self.postgres not in self.hurt
        _restart(worker)

    def freeze_for_long(self, worker):
        os.kill(worker.pid, signal.SIGSTOP)
        yield lambda: self._is_retired(worker.pid)
        os.kill(worker.pid, signal.SIGCONT)

    def freeze_briefly(self, worker):
        os.kill(worker.pid, signal.SIGSTOP)
        yield _after(self.chance.uniform(0.2, 3))
        os.kill(worker.pid, signal.SIGCONT)

    def kill_the_leader(self, broker):
        broker.process.kill()
        broker.process.wait()
        yield lambda: self._leader() not in (None, broker)
        broker.start()

    def restart_the_database(self, postgres):
        postgres.stop(crash=self.chance.random() < 0.7)
        yield _after(self.chance.uniform(0, 4))
        postgres.start()

    def _deal(self, rounds):
        kinds = [self.kill_for_long, self.kill_and_restart, self.freeze_for_long, self.freeze_briefly]
        kinds += [self.kill_the_leader, self.restart_the_database]
        return [fault for _ in range(rounds) for fault in self.chance.sample(kinds, len(kinds))]

    def _strike(self, fault):
        """False if it has to wait: one worker is always spared, as is a majority of the brokers."""
        if fault == self.restart_the_database:
            victim = self.postgres
        elif fault == self.kill_the_leader:
            victim = None if self.hurt.keys() & set(self.brokers) else self._leader()
        else:
            well = [worker for worker in self.workers if worker not in self.hurt]
            victim = self.chance.choice(well) if len(well) > 1 else None
        if victim is None or victim in self.hurt:
            return False
        course = fault(victim)
        self.hurt[victim] = next(course), course
        self.struck[fault.__name__] += 1
        return True

    def _mend(self, everything=False):
        for victim, (is_over, course) in sorted(self.hurt.items(), key=lambda each: each[0] is not self.postgres):
            if everything or is_over():
                next(course, None)
                del self.hurt[victim]

    def _worker(self, site):
        site.workspace = self.site.workspace
        remembering = {"tools": [*self.work.agent["tools"], "memory"], "memory": {"max_chars": 1_000_000}}
        return Trial(
            site,
            main=self.work.agent | remembering | {"workspace": str(site.workspace)},
            telemetry=self.work.telemetry,
            limits={"lease_seconds": 3},
            bus={"url": [broker.url for broker in self.brokers], "replicas": 3, "ack_seconds": 2},
            schedules={"tick": {"every": "1s", "prompt": "tick", "history": 1_000_000}},
        )

    def _jetstream(self, ask):
        """The answer, or `None` while the cluster has none."""
        with suppress(nats.errors.Error, TimeoutError, OSError):
            if self._peer is None or self._peer.client.is_closed:
                self._peer = next(broker for broker in self.brokers if broker not in self.hurt).peer()
            return self._peer.run(ask(self._peer.client.jetstream(timeout=1)))
        return None

    def _publish(self, id):
        """As any publisher does: again and again, until the stream has acknowledged it."""
        task = json.dumps({"id": id, "prompt": f"tree {id}"} | self.work.fields(id)).encode()
        if self._jetstream(lambda stream: stream.publish("swarm.task.main", task)):
            self.published.append(id)
            self.work.follow(id)

    def _leader(self):
        info = self._jetstream(lambda stream: stream.stream_info("SWARM_TASKS"))
        return self.brokers[int(info.cluster.leader[1:])] if info and info.cluster.leader else None

    def _is_retired(self, pid):
        return self.postgres not in self.hurt and not self.count(f"workers WHERE pid = {pid}")

    def _ended(self):
        return self.count("runs WHERE source = 'bus' AND parent IS NULL AND finished IS NOT NULL")

    def _lost_results(self):
        def kept():
            info = self._jetstream(lambda stream: stream.stream_info("SWARM_RESULTS", "swarm.result.*"))
            return info and {subject.rpartition(".")[2] for subject in info.state.subjects or ["none"]}

        return len(set(self.published) - eventually(kept))

    def _double_ticks(self):
        """Slots are a second apart, so no second may have two ticks, and each run needs a tick of its own."""
        seconds = "(SELECT DISTINCT round(slot - (SELECT min(slot) FROM ticks)) FROM ticks) seconds"
        twice = self.count("ticks") - self.count(seconds)
        return twice + self.count("runs WHERE source = 'schedule:tick'") - self.count("ticks WHERE run IS NOT NULL")

    def _memory_faults(self):
        lost, repeated = set(), set()
        for worker in self.workers:
            mirror = worker.site.home.path / "memory/shared/MEMORY.md"
            entries = Counter(mirror.read_text().split() if mirror.exists() else ())
            lost |= {id for id in self.published if entries[f"<{id}-a>"] < 1}
            repeated |= {id for id in self.published if entries[f"<{id}-a>"] > 1}
        return {"lost memory entries": len(lost), "repeated memory entries": len(repeated)}


def _restart(worker):
    """The database must stay meanwhile. A daemon that starts without it exits, for its service manager to try again."""
    worker.start(defects=defects.chosen())
    eventually(worker.site.is_up)


def _after(seconds):
    end = time.monotonic() + seconds
    return lambda: time.monotonic() >= end


def _patiently(condition):
    """What is still amiss after the wait shows in the counts."""
    with suppress(AssertionError):
        eventually(condition)
