"""Calling the built-in tools through a run, and watching what commands leave behind."""

import itertools
from contextlib import suppress

import psutil

from tests.support.model import say

SHELL = {"tools": ["shell", "files"], "permissions": {"shell": "allow"}}
_numbers = itertools.count()


def script(site, *turns):
    """Have the model take these turns. Gives the prompt that starts them."""
    site.model.on(prompt := f"<job {next(_numbers)}>", *turns, say("done"))
    return prompt


def results(site, *turns, **task):
    """Run these turns to their end, and give what the model was told of each call."""
    prompt = script(site, *turns)
    assert (result := site.run(prompt, **task))["status"] == "completed", result
    return site.model.asked(prompt)[-1].results


def sleepers(folder):
    """The `sleep` processes that work in `folder`, in whichever namespace."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cmdline()[:2] == ["sleep", "300"] and process.cwd() == str(folder):
                found.append(process)
    return found
