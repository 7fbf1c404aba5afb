"""Calling the built-in tools through a run, and watching what commands leave behind."""

import itertools
import re
from contextlib import suppress

import psutil

from tests.support.model import call, say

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


def in_background(command, **options):
    return call("shell", command=command, background=True, **options)


def tend(action, **options):
    """A turn that calls `process` on the background command that the model was last told of."""

    def turn(request):
        return call(
            "process", action=action, id=re.findall(r"\bp[0-9a-f]{7}\b", "\n".join(request.results))[-1], **options
        )

    return turn


def sleepers(folder):
    """The `sleep` processes that work in `folder`, in whichever namespace."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cmdline()[:2] == ["sleep", "300"] and process.cwd() == str(folder):
                found.append(process)
    return found
