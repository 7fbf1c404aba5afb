"""Uncached input over 90 iterations, against a server that models each provider's prefix cache."""

import sys
import tempfile
from contextlib import closing
from pathlib import Path

from swarm import tool
from tests.support.model import call, say
from tests.support.site import Site
from tests.support.strict import StrictModel

ITERATIONS = 90
MOST = 1.1  # uncached input, as a multiple of the final context
VARIANTS = {
    "openai": {"provider": "openai"},
    "anthropic": {"provider": "anthropic"},
    "anthropic, cache: none": {"provider": "anthropic", "cache": "none"},
}


@tool(effect="read_only")
async def lookup(key: str) -> str:
    """Give a kilobyte."""
    return f"{key:<10}" * 100


def turn(request):
    """One call a turn, and 25 in every tenth: more blocks than a cache marker looks back over."""
    if request.turn == ITERATIONS - 1:
        return say("done")
    calls = 25 if request.turn % 10 == 5 else 1
    return sum((call("lookup", key=f"{request.turn}.{number}") for number in range(calls)), say(""))


def measure(settings: dict) -> tuple[int, int, int]:
    """Tokens as the server counted them: in the last request, in all requests, and not read from the cache."""
    with tempfile.TemporaryDirectory() as folder, closing(StrictModel()) as server:
        server.on("work", turn)
        with closing(Site(Path(folder), server)) as site:
            site.configure(models={"default": settings | {"context_window": 1_000_000}})
            site.start([lookup])
            result = site.run("work")
    if (result["output"], result["iterations"]) != ("done", ITERATIONS):
        sys.exit(f"The run went wrong: {result}")
    sent = sum(request.tokens for request in server.requests)
    return server.requests[-1].tokens, sent, sent - sum(request.cached for request in server.requests)


def main() -> None:
    print(f"{'provider':<24}{'final context':>14}{'all input':>12}{'uncached':>12}{'× final':>9}")
    for name, settings in VARIANTS.items():
        final, sent, uncached = measure(settings)
        print(f"{name:<24}{final:>14,}{sent:>12,}{uncached:>12,}{uncached / final:>9.3f}")
        if "cache" not in settings and uncached > MOST * final:
            sys.exit(f"Uncached input is more than {MOST} times the final context.")


if __name__ == "__main__":
    main()
