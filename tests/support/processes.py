"""Watching the processes that a tool started."""

import psutil

from tests.support.waiting import eventually


def pid_in(path):
    return int(eventually(lambda: path.exists() and path.read_text().strip()))


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
