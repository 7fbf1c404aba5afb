"""The bytecode instructions of one iteration on the event loop, by package and by function: a profile without noise.

It leaves out the store's thread, and whatever is done in C.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

from benchmarks import rig

_STEPS = 91


def counted(url: str, source: Path) -> list[tuple[str, str, float]]:
    config = rig.configuration(url) | {"plugins": [str(rig.CONTENDERS / "counted.py")]}
    with rig.scratch() as folder:
        with rig.daemon(url, folder, {"BENCHMARK_COUNTS": str(folder / "counts")}, config, source) as daemon:
            daemon.batch(_STEPS, runs=1)
        return json.loads((folder / "counts").read_text())


def package_of(file: Path, source: Path) -> str:
    if file.is_relative_to(source / "swarm"):
        return ".".join(file.relative_to(source).parts[:2])
    return "aiohttp" if "aiohttp" in file.parts else "others"


def report(url: str, source: Path) -> float:
    rows, packages = counted(url, source), Counter()
    for file, _, count in rows:
        packages[package_of(Path(file), source)] += count
    print(f"\n{source}: {packages.total():,.0f} instructions an iteration, in {len(rows)} functions")
    functions = [(f"{Path(file).stem}.{name}", count) for file, name, count in rows[:10]]
    for name, count in [*packages.most_common(), *functions]:
        print(f"  {name:<48}{count:>7,.0f}{count / packages.total():>7.1%}")
    return packages.total()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", type=Path, help="another checkout of swarm to measure too, such as a release")
    beside = parser.parse_args().beside
    with rig.mock() as url:
        own = report(url, rig.ROOT)
        if beside:
            print(f"\nThe first has {own / report(url, beside.resolve()):.2f} times as many.")
