"""`search_files` over a large tree, beside ripgrep. Both must find the same lines."""

import argparse
import asyncio
import random
import subprocess
import time
from pathlib import Path
from statistics import median

from benchmarks.rig import scratch
from swarm.config.home import Home
from swarm.config.load import load_config
from swarm.tools import backends
from swarm.tools.backends.base import Backend, Place

WORDS = [f"{verb}_{noun}" for verb in ("get", "set", "load", "send") for noun in ("user", "order", "file", "price")]
IGNORED = ["node_modules/", "/dist", "__pycache__/", ".venv", "*.log", "*.pyc", "*.o", "*.tmp", ".env", "coverage/"]
RIPGREP = ["rg", "--no-config", "--hidden", "--no-require-git", "--ignore-case", "--line-number"]
# What swarm is given (text, glob, regex), and what ripgrep is.
SEARCHES = {
    "plain text": (("refund_4471", "*", None), ["--fixed-strings", "refund_4471"]),
    "regular expression": ((r"def refund_\d+\(", "*", True), [r"def refund_\d+\("]),
    "the same, without `regex`": ((r"def refund_\d+\(", "*", None), [r"def refund_\d+\("]),
    "text in `*.{js,ts}`": (("refund_4471", "*.{js,ts}", None), ["--glob", "*.{js,ts}", "refund_4471"]),
    "file name": (("", "f*777.py", None), ["--files", "--glob", "f*777.py"]),
}


def plant(root: Path, files: int) -> int:
    """So many files to search, 20 to a folder, and a fifth as many ignored ones. Gives the bytes to search."""
    dice, size = random.Random(1), 0
    lines = [f"def {dice.choice(WORDS)}({', '.join(dice.sample(WORDS, 3))}):\n" for _ in range(1000)]
    for number in range(files + files // 5):
        folder = root / ("src" if number < files else "node_modules") / f"p{number // 1000}" / f"m{number // 20}"
        folder.mkdir(parents=True, exist_ok=True)
        text = "".join(dice.choices(lines, k=dice.randint(5, 100))) + "def refund_4471():\n" * (number % 997 == 0)
        written = (folder / f"f{number}.{dice.choice(['py', 'js', 'ts', 'md'])}").write_text(text)
        size += written * (number < files)
    (root / ".gitignore").write_text("\n".join(IGNORED))
    return size


def places(output: str) -> set[tuple[str, ...]]:
    return {tuple(line.split(":")[:2]) for line in output.splitlines() if not line.startswith("[")}


async def timed(backend: Backend, text: str, glob: str, regex: bool | None) -> tuple[float, float, str]:
    """The seconds, the event loop's longest stall meanwhile, and the answer."""
    began, stall = time.perf_counter(), 0.0
    search = asyncio.create_task(backend.on_files("search", (".", text, glob, regex), {}))
    while not search.done():
        tick = time.perf_counter()
        await asyncio.wait([search], timeout=0.02)
        stall = max(stall, time.perf_counter() - tick - 0.02)
    return time.perf_counter() - began, stall, search.result()["text"]


def ripgrep(root: Path, *words: str) -> tuple[float, str]:
    began = time.perf_counter()
    output = subprocess.check_output([*RIPGREP, *words], cwd=root, stdin=subprocess.DEVNULL, text=True)
    return time.perf_counter() - began, output


async def main(files: int, rounds: int) -> None:
    with scratch() as folder:
        (path := folder / "agents.yaml").write_text(
            "models: {default: {base_url: 'http://127.0.0.1:9/v1', model: unused}}\n"
            "agents: {main: {workspace: tree, files: {timeout: 600, max_hits: 100000}}}"
        )
        print(f"{files:,} files of {plant(folder / 'tree', files) / 1e6:.0f} MB, and {files // 5:,} ignored ones\n")
        backend, stall = backends.at(Place(load_config(path), Home(folder / "home"), "main")), 0.0
        print("| search | hits | swarm: s | ripgrep: s | × ripgrep | × ripgrep on one thread |\n" + "|---" * 6 + "|")
        for name, (ours, theirs) in SEARCHES.items():
            times = []
            for _ in range(rounds):
                usual, expected = ripgrep(folder / "tree", *theirs)
                seconds, stalled, answer = await timed(backend, *ours)
                if places(answer) != places(expected):
                    raise SystemExit(f"{name}: the answers differ in {places(answer) ^ places(expected)}")
                times.append((seconds, usual, ripgrep(folder / "tree", "--threads=1", *theirs)[0]))
                stall = max(stall, stalled)
            own, usual, single = map(median, zip(*times, strict=True))
            print(
                f"| {name} | {len(places(answer))} | {own:.2f} | {usual:.2f} | {own / usual:.1f} | {own / single:.1f} |"
            )
        print(f"\nThe event loop's longest stall was {stall * 1000:.0f} ms.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    asyncio.run(main(**vars(parser.parse_args())))
