"""Waiting on conditions, and finding the servers that tests need."""

import os
import shutil
import socket
import time

import pytest


def eventually(condition, timeout=60):
    """Poll until `condition()` is true, and give its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        time.sleep(0.02)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def program(name, *folders):
    """The path of a program. If it is missing, users get a named skip and CI a failure."""
    search = os.pathsep.join([os.environ["PATH"], "/usr/sbin", *map(str, folders)])
    if path := shutil.which(name, path=search):
        return path
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return None
