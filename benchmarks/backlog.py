"""A backlog from 20 users against a provider with a rate limit and two outages, and the cost of a long queue."""

import argparse
import asyncio
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager

import uvloop
from aiohttp import web

from benchmarks import mock, rig
from swarm.config.home import Home
from swarm.core.task import Origin, Task, exact_time
from swarm.store import admission, open_store
from swarm.store.base import Tx
from tests.support.limiters import Bucket

USERS, SPELL_SECONDS = 20, 5
HOLDS = ("slot", "model", "rate", "busy_model", "busy_agent", "busy_user", "daily", "not_before", "session")


async def provider(per_second: float) -> None:
    """The mock behind a token bucket. `GET /fail/401` starts a spell, and `GET /log` lists all requests."""
    bucket, log, spell = Bucket(per_second), [], {"status": 0, "until": 0.0}

    async def complete(request: web.Request) -> web.Response:
        body, now = await request.read(), time.monotonic()
        status = spell["status"] if now < spell["until"] else 200 if bucket(now) else 429
        log.append((now, status, next((word for word in ("URGENT", "SMALL") if word.encode() in body), "")))
        error = web.json_response({"error": {"message": "Not now."}}, status=status)
        return await mock.complete(request) if status == 200 else error

    async def fail(request: web.Request) -> web.Response:
        spell.update(status=int(request.match_info["status"]), until=time.monotonic() + SPELL_SECONDS)
        return web.json_response(spell)

    async def show(_: web.Request) -> web.Response:
        return web.json_response(log)

    app = web.Application()
    app.add_routes([web.post("/chat/completions", complete), web.get("/fail/{status}", fail), web.get("/log", show)])
    await (runner := web.AppRunner(app, access_log=None)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    print(f"http://127.0.0.1:{runner.addresses[0][1]}", flush=True)
    await asyncio.Event().wait()


@contextmanager
def limited(per_second: float):
    words = "-m", "benchmarks.backlog", "provider", "--per-second", per_second
    with rig.process(sys.executable, *words, stdout=subprocess.PIPE) as server:
        yield server.stdout.readline().strip()


def configuration(url: str, model: dict | None = None, agent: dict | None = None, slots: int = 256) -> dict:
    config = rig.configuration(url, **agent or {})
    config["models"]["default"] |= model or {}
    return config | {"limits": {"concurrent_runs": slots, "queued_tasks": 1_000_000}}


def trouble(tasks: int, per_second: float, *, stated: bool) -> None:
    prompt, seconds = "steps=0 latency=100", tasks / per_second
    model = {"rate": {"requests": round(per_second * 60)}} if stated else {}
    with limited(per_second) as url, rig.daemon(url, config=configuration(url, model)) as daemon:
        submit, start = daemon.client.submit, time.time() + 5 + tasks / 500
        daemon.batch(0, 1)
        users = {id: f"user{index * USERS // tasks}" for index, id in enumerate(rig.new_ids(tasks))}
        daemon.each(lambda id: submit(prompt, id=id, user=users[id], not_before=exact_time(start)), list(users))
        time.sleep(max(0, start - time.time()) + seconds / 5)
        stored = {}
        for word, fields in [("URGENT", {"priority": 5, "user": "user0"}), ("SMALL", {"user": "newcomer"})]:
            uvloop.run(submit(f"{prompt} {word}", **fields))
            stored[word] = time.monotonic()
            time.sleep(2)
        spells = []
        for status in (401, 503):
            spells.append(rig.ask_mock(url, f"fail/{status}"))
            time.sleep(SPELL_SECONDS + seconds / 5)
        rig.until(lambda: not any(daemon.call("daemon.status")["queue"].values()), pause=2)
        ended = Counter(result.status for result in daemon.each(daemon.client.wait, list(users)))
        log, alerts = rig.ask_mock(url, "log")[1:], daemon.call("daemon.status")["alerts"]
    counts = Counter(status for _, status, _ in log)
    used = counts[200] / (per_second * (log[-1][0] - log[0][0] - len(spells) * SPELL_SECONDS))
    print(f"rate {'set' if stated else 'not set'}: {dict(ended)}, {len(alerts)} alert(s), requests {dict(counts)}")
    print(f"  {used:.1%} of the rate used outside the spells; {counts[429] / len(log):.2%} refused with 429")
    for word, since in stored.items():
        later = [mark for at, _, mark in log if at >= since or mark == word]
        print(f"  requests that went between storing the {word.lower()} task and its own: {later.index(word)}")


async def fill(home: Home, count: int, task: Task) -> None:
    async def admit_all(tx: Tx) -> None:
        for id in rig.new_ids(count):
            await admission.admit(tx, "main", task.model_copy(update={"id": id}), Origin("bus", task.user))

    store = await open_store("sqlite", home)
    await store.write(admit_all)
    await store.close()


def busy(daemon: rig.Daemon, seconds: float) -> float:
    """The share of a core that it uses."""
    before = daemon.cpu_seconds()
    time.sleep(seconds)
    return (daemon.cpu_seconds() - before) / seconds


def held(hold: str, queued: int) -> tuple[float, float]:
    """CPU in ms for a task of another agent beside so many held ones, and the share of a core while nothing moves."""
    model = {"rate": {"rate": {"requests": 1}}, "busy_model": {"concurrent": 1}}.get(hold, {})
    one = {"concurrent": 1}
    agent = {"busy_agent": one, "busy_user": {"per_user": one}, "daily": {"daily": {"tokens": 12_000}}}.get(hold)
    fields = {"not_before": {"not_before": exact_time(time.time() + 86_400)}, "session": {"session": "s"}}.get(hold, {})
    with rig.mock() as url, limited(0) as refusing, rig.scratch(None) as folder:
        model |= {"base_url": refusing} if hold == "model" else {}
        config = configuration(url, model, agent, slots=4 if hold == "slot" else 256)
        config["models"]["free"] = {"base_url": url, "model": "mock"}
        config["agents"]["free"] = rig.configuration(url)["agents"]["main"] | {"model": "free"}
        uvloop.run(fill(Home(folder / "home"), queued, Task(prompt="steps=0 latency=3000000", user="u", **fields)))
        with rig.daemon(url, folder, config=config) as daemon:
            client = daemon.client

            def run(id: str):
                return client.submit("steps=0 latency=0", agent="free", id=id, priority=10)

            rig.until(lambda: busy(daemon, 1) < 0.1)
            idle, before = busy(daemon, 5), daemon.cpu_seconds()
            for id in (ids := rig.new_ids(300)):  # one at a time, so that each has a claim of its own
                daemon.each(run, [id])
                if hold != "slot":  # with every slot taken, it is claimed for and left
                    daemon.answers([id])
            return (daemon.cpu_seconds() - before) / len(ids) * 1000, idle


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["trouble", "claims", "provider"])
    parser.add_argument("--tasks", type=int, default=10_000)
    parser.add_argument("--per-second", type=float, default=100)
    parser.add_argument("--holds", nargs="+", choices=HOLDS, default=HOLDS)
    given = parser.parse_args()
    if given.what == "provider":
        uvloop.run(provider(given.per_second))
    for stated in (True, False) if given.what == "trouble" else ():
        trouble(given.tasks, given.per_second, stated=stated)
    for hold in given.holds if given.what == "claims" else ():
        (short, _), (long, idle) = held(hold, given.tasks), held(hold, 10 * given.tasks)
        print(f"{hold:<11} {short:.2f} ms, then {long:.2f} ms: {long / short:.2f} times. Idle: {idle:.2%} of a core")


if __name__ == "__main__":
    main()
