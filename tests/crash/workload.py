"""What the soaks add to each tree: a user, a priority, an attachment, a sleep, a signal and three followers."""

import base64
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import accumulate
from types import SimpleNamespace

from swarm.agent.events import event_of
from swarm.core.entries import Ended, Message, Reply, ToolResult, Waiting
from swarm.features.memory import archive
from swarm.features.telemetry import queries as telemetry
from swarm.store import journal
from tests.crash.following import Follower
from tests.crash.trial import named, pay_and_delegate, pay_by_shell
from tests.support.collector import Receiver
from tests.support.model import call, say
from tests.support.waiting import eventually

CLEAN = dict.fromkeys(
    (
        *("wrong sleeps", "lost signals", "repeated signals", "wrong priorities", "wrong users", "wrong attachments"),
        *("overruns of per_user.concurrent", "wrong usage totals"),
        *("wrong event streams", "gaps in the archive", "gaps in telemetry"),
    ),
    0,
)
_ANY_RUN = SimpleNamespace(id="", agent="", root="", depth=0, user=None, task=SimpleNamespace(metadata=None))
_SUMS = "sum(iterations), sum(input_tokens), sum(output_tokens)"


class Workload:
    def __init__(self, sites, places, nap=0.05, users=("ann", "bob")):
        self._sites, self._places, self._nap, self._users = sites, places, nap, users
        self._fields, self._followers, self._following = {}, {}, []
        self._receiver, self._threads, self._stopped = Receiver(), ThreadPoolExecutor(64), threading.Event()
        self._receiver.handle_error = lambda *_: None  # senders die in mid-request
        self.agent = {"tools": ["pay", "book", "shell", "delegate", "wait"], "per_user": {"concurrent": places}}
        self.telemetry = {"endpoint": self._receiver.url}

    @property
    def in_flight(self):
        return sum(not each.done() for each in self._following)

    def script(self, model):
        waits = call("sleep", seconds=self._nap) + call("wait_for", name="go")
        model.on("tree", named(pay_and_delegate), named(lambda *given: pay_by_shell(*given) + waits), say("done"))

    def fields(self, id):
        """Of a tree's task, besides its id and its prompt."""
        number, file = len(self._followers), {"name": f"{id}.txt", "data": base64.b64encode(_content(id)).decode()}
        user, priority = self._users[number % len(self._users)], (-3, 2, 7)[number % 3]
        return self._fields.setdefault(id, {"user": user, "priority": priority, "attachments": [file]})

    def follow(self, id):
        """Once its task has been accepted. Half of the signals come before their waits."""
        number = len(self._followers)
        sites = self._sites[(first := number % len(self._sites)) :] + self._sites[:first]
        self._followers[id] = Follower(id, sites, number % 4 < 2, self._stopped)
        self._following.append(self._threads.submit(self._followers[id].run))

    def faults(self, site):
        """Once all runs have ended, with a daemon that stays up."""
        for done in wait(self._following, timeout=60).done:
            done.result()
        site.ask("memory.search", query="done")
        eventually(lambda: site.read(_is_all_sent))
        stored = site.read(_Stored.read)
        trees = {id: stored.trees[id] for id in self._followers}
        asked = [(run, self._fields[id]) for id, runs in trees.items() for run in runs]
        said = {line.id for lines in stored.lines.values() for line in lines if archive.role_and_text(line.entry)}
        ended = {run for run, lines in stored.lines.items() if any(isinstance(each.entry, Ended) for each in lines)}
        return {
            "wrong sleeps": sum(not self._has_slept(stored.lines[id]) for id in trees),
            "lost signals": sum(len(_results(stored.lines[id], f'"for {id}"')) != 1 for id in trees),
            "repeated signals": stored.unread_signals,
            "wrong priorities": sum(run["priority"] != task["priority"] for run, task in asked),
            "wrong users": sum(run["user_id"] != task["user"] for run, task in asked),
            "wrong attachments": self._wrong_attachments(site, stored),
            "overruns of per_user.concurrent": sum(self._overruns(stored, user) for user in self._users),
            "wrong usage totals": len(stored.booked ^ stored.used),
            "wrong event streams": sum(self._followers[id].positions != stored.events(id) for id in trees),
            "gaps in the archive": len(said - stored.archived),
            "gaps in telemetry": len(ended - {span.has["swarm.run"] for span in self._receiver.runs(0)}),
        }

    def close(self):
        self._stopped.set()
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._receiver.close()

    def _has_slept(self, lines):
        began, woke = _waits(lines, "sleep"), _results(lines, "Slept.")
        return len(began) == len(woke) == 1 and woke[0].at - began[0].at > self._nap - 0.001

    def _wrong_attachments(self, site, stored):
        copies = defaultdict(list)
        for path in site.workspace.glob("attachments/*.txt"):
            copies[path.stem.partition("-")[2]].append(path.read_bytes())

        def times_told(id):
            return sum(isinstance(each.entry, Message) and each.entry.kind == "attachment" for each in stored.lines[id])

        return sum((copies[id], times_told(id)) != ([_content(id)], 1) for id in self._followers)

    def _overruns(self, stored, user):
        """A run holds a place at least from its first reply until it sleeps."""
        changes = []
        for lines in (stored.lines[id] for id in self._followers if self._fields[id]["user"] == user):
            for asleep in _waits(lines, "sleep")[:1]:
                changes += [(next(each.at for each in lines if isinstance(each.entry, Reply)), 1), (asleep.at, -1)]
        return sum(count > self._places for count in accumulate(change for _, change in sorted(changes)))


class _Stored:
    """One snapshot of the store."""

    @classmethod
    async def read(cls, tx):
        self = cls()
        self.trees, self.lines = defaultdict(list), defaultdict(list)
        for run in await tx.all("SELECT id, root, priority, user_id FROM runs"):
            self.trees[run["root"]].append(run)
        for id, run, at, *entry in await tx.all("SELECT id, run, at, kind, body, whole FROM journal ORDER BY id"):
            self.lines[run].append(journal.Line(id, run, at, journal.decoded(*entry)))
        self.archived = {id for (id,) in await tx.all("SELECT id FROM archive")}
        self.unread_signals = await tx.value("SELECT count(*) FROM signals WHERE data IS NOT NULL")
        self.booked, self.used = await _totals(tx, "usage", "user_usage"), await _totals(tx, "runs", "runs")
        return self

    def events(self, root):
        """The positions of a tree's events."""
        lines = (line for run in self.trees[root] for line in self.lines[run["id"]])
        return sorted(line.id for line in lines if event_of(_ANY_RUN, line.entry))


async def _totals(tx, of_all, of_users):
    by_user = f"SELECT user_id, {_SUMS} FROM {of_users} WHERE user_id <> '' GROUP BY user_id"
    return {tuple(row) for row in await tx.all(f"SELECT '', {_SUMS} FROM {of_all} UNION ALL {by_user}")}


async def _is_all_sent(tx):
    return await telemetry.position(tx) == await journal.latest(tx)


def _content(id):
    return f"The file of {id}.\n".encode() * 20


def _waits(lines, on):
    return [line for line in lines if isinstance(line.entry, Waiting) and line.entry.on == on]


def _results(lines, words):
    return [line for line in lines if isinstance(line.entry, ToolResult) and words in line.entry.text]
