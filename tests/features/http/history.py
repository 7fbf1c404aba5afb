"""A long past, written straight into the store."""

import time


def write(site, *operation):
    async def inside():
        await site.node.store.write(*operation)

    site.inside(inside())


async def add_past(tx, count):
    """Completed tasks of the agent `main`, named past-1 and so on, the last one the newest."""
    await tx.run(
        f"""WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})
            INSERT INTO runs (id, agent, session, source, root, depth, status, created, started, finished, ticket,
                              iterations)
            SELECT 'past-' || n, 'main', 'past-' || n, 'cli', 'past-' || n, 0, 'completed', at, at, at + 1, n, 1 + n % 4
            FROM (SELECT n, {time.time() - count - 1} + n AS at FROM numbers) AS timed ORDER BY n"""
    )
    await tx.run(
        "INSERT INTO tasks (run, task, origin, output) SELECT id, ?, ?, 'done' FROM runs WHERE id LIKE 'past-%'",
        b'{"prompt": "An earlier task"}',
        b'{"source": "cli"}',
    )
