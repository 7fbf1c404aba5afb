"""A scripted task of 10 steps, each of which needs the one before: `strategy: plan` beside the plain loop.

Both agents have the default tools and `lookup`, and both see all ten results before they answer.
"""

import argparse
import json
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from swarm import tool
from tests.support.model import Request, ScriptedModel, Turn, call, say
from tests.support.site import Site

STEPS = 10


class Measured(NamedTuple):
    calls: int
    tokens: int  # of input: the bytes of each request, divided by 4
    seconds: float


@tool(effect="read_only")
async def lookup(key: str) -> str:
    """Give a record of about 500 bytes, which names the next."""
    return json.dumps({"next": f"k{int(key[1:]) + 1}", "record": f"about {key}. " * 48})


def answer(request: Request) -> Turn:
    return say(f"saw {sum(f'about k{n}.' in ''.join(request.results) for n in range(STEPS))}")


def stepwise(request: Request) -> Turn:
    if request.turn == STEPS:
        return answer(request)
    return call("lookup", key=json.loads(request.results[-1])["next"] if request.turn else "k0")


def planned(request: Request) -> Turn:
    keys = ["k0", *(f"{{{{results.s{n}.next}}}}" for n in range(STEPS - 1))]
    steps = [{"id": f"s{n}", "tool": "lookup", "arguments": {"key": key}} for n, key in enumerate(keys)]
    return answer(request) if request.turn else call("run_plan", steps=steps)


def measure(strategy: str, latency: float) -> Measured:
    with tempfile.TemporaryDirectory() as folder, closing(ScriptedModel()) as server:
        script = planned if strategy == "plan" else stepwise
        server.on("Follow", lambda request: script(request).after(latency))
        with closing(Site(Path(folder), server)) as site:
            site.configure({"strategy": strategy})
            site.start([lookup])
            site.run("Warm up.")
            began = time.monotonic()
            result = site.run("Follow ten records from k0, and say what you saw.")
            seconds = time.monotonic() - began
    if result["output"] != f"saw {STEPS}":
        sys.exit(f"The run went wrong: {result}")
    return Measured(len(server.asked("Follow")), result["usage"]["input_tokens"], seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--latency", type=float, default=0.5, help="seconds that each model call takes")
    latency = parser.parse_args().latency
    plain, plan = measure("react", latency), measure("plan", latency)
    print(f"{'strategy':<12}{'model calls':>12}{'input tokens':>14}{'seconds':>10}")
    for name, each in (("plain loop", plain), ("plan", plan)):
        print(f"{name:<12}{each.calls:>12}{each.tokens:>14,}{each.seconds:>10.2f}")
    calls, tokens, seconds = (ours / theirs for ours, theirs in zip(plan, plain, strict=True))
    print(f"{'ratio':<12}{calls:>12.2f}{tokens:>14.2f}{seconds:>10.2f}")
    if plan.calls != 2 or plan.tokens * 3 > plain.tokens:
        sys.exit("A plan must take 2 calls, and at most a third of the input tokens.")


if __name__ == "__main__":
    main()
