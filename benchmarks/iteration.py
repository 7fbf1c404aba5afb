"""CPU per iteration: swarm's daemon beside the floor, interleaved, with every answer checked."""

import argparse
from statistics import median
from typing import NamedTuple

from benchmarks import rig


class Workload(NamedTuple):
    steps: int
    latency_ms: int
    at_once: int
    batches: int  # several, where one is too short for the kernel's CPU clock


WORKLOADS = {"long": Workload(90, 0, 1, 10), "wide": Workload(10, 200, 1000, 1)}
CONTENDERS = {"floor": lambda url: rig.script("floor.py", url), "swarm": rig.daemon}


def measure(contender: rig.Contender, work: Workload) -> tuple[float, float]:
    """Milliseconds of CPU per model request, after a warm-up, and peak megabytes."""
    contender.batch("steps=3 latency=0", 2)
    before = contender.cpu_seconds()
    for _ in range(work.batches):
        answers = contender.batch(f"steps={work.steps} latency={work.latency_ms}", work.at_once)
        if answers != [f"done {work.steps}"] * work.at_once:
            raise SystemExit(f"Wrong answers: {set(answers)}")
    requests = (work.steps + 1) * work.at_once * work.batches
    return (contender.cpu_seconds() - before) * 1000 / requests, contender.peak_megabytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    print(f"{'workload':<10}{'contender':<16}{'ms CPU':>8}{'× floor':>9}{'peak MB':>9}")
    with rig.mock() as url:
        for title, work in WORKLOADS.items():
            samples = {name: [] for name in CONTENDERS}
            for _ in range(repeats):
                for name, start in CONTENDERS.items():
                    with start(url) as contender:
                        samples[name].append(measure(contender, work))
            medians = {name: [median(column) for column in zip(*rows, strict=True)] for name, rows in samples.items()}
            for name, (cpu, memory) in medians.items():
                print(f"{title:<10}{name:<16}{cpu:>8.2f}{cpu / medians['floor'][0]:>9.2f}{memory:>9.0f}", flush=True)


if __name__ == "__main__":
    main()
