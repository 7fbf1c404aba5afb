"""Watching a daemon's schedules."""


def ticks(site, name, status=None):
    """A schedule's ticks, newest first."""
    return [tick for tick in site.ask("schedule.history", name=name, limit=10_000) if status in (None, tick["status"])]
