"""Filling the queue, and looking at it."""

from collections import Counter

from swarm.core.task import Origin, Task


def backlog(site, count, prompt="go", agent="main", **fields):
    """Store so many tasks in one commit, in a daemon that `site.start` started."""
    intake = site.node.intake

    async def admit_all(tx):
        return [await intake.admit(tx, agent, Task(prompt=prompt, **fields), Origin("bus")) for _ in range(count)]

    async def write():
        return await site.node.store.write(admit_all)

    return site.inside(write())


def statuses(site):
    return dict(Counter(run["status"] for run in site.ask("runs", limit=1000)))


def reason_of(site, id):
    return (site.show(id)["waiting_for"] or {}).get("reason")
