"""CPU per iteration, and a kill inside a tool: swarm's daemon, the floor and the peers, interleaved."""

import argparse
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks import rig
from benchmarks.peers import PEERS, python_of

_STARTS = 21
_LEAST_CPU_SECONDS = 2.0  # for one sample; batches repeat until then


class Workload(NamedTuple):
    steps: int
    at_once: int
    latency_ms: int


WORKLOADS = {"long": Workload(90, 1, 0), "wide": Workload(10, 1000, 200), "read": Workload(90, 1, 0)}


def measure(contender: rig.Contender, work: Workload) -> tuple[float, float]:
    """Milliseconds of CPU per model request, after a warm-up, and peak megabytes."""
    contender.batch(steps=3, runs=2)
    contender.catch_up()
    before, requests = contender.cpu_seconds(), 0
    while (spent := contender.cpu_seconds() - before) < _LEAST_CPU_SECONDS:
        contender.batch(*work)
        contender.catch_up()
        requests += (work.steps + 1) * work.at_once
    return spent * 1000 / requests, contender.megabytes("VmHWM")


def compare(contenders: dict[str, Callable], url: str, title: str, repeats: int) -> None:
    samples = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, start in contenders.items():
            with start(url) as contender:
                samples[name].append(measure(contender, WORKLOADS[title]))
    cpu = {name: [sample[0] for sample in rows] for name, rows in samples.items()}
    print(f"\n{title:<16}{'ms CPU':>8}{'range':>15}{'× floor':>9}{'× swarm':>9}{'peak MB':>9}")
    for name, times in cpu.items():
        ratios = "".join(f"{median(times) / median(cpu[other]):>9.2f}" for other in ("floor", "swarm"))
        span, memory = f"{min(times):.2f}-{max(times):.2f}", median(sample[1] for sample in samples[name])
        print(f"{name:<16}{median(times):>8.2f}{span:>15}{ratios}{memory:>9.0f}", flush=True)


def compare_reads(sources: dict[str, Path], url: str, repeats: int) -> None:
    """Each call reads another file of 1 kB: swarm with its own `read_file`. The peers have no such tool."""
    with rig.scratch() as files:
        for number in range(WORKLOADS["read"].steps):
            (files / f"{number}.txt").write_text(f"record #{number} ".ljust(1024, "x"))
        config = rig.configuration(url, tools=["read_file"], workspace=str(files))
        contenders = {"floor": partial(rig.floor, env={"BENCHMARK_FILES": str(files)})}
        contenders |= {name: partial(rig.daemon, config=config, source=source) for name, source in sources.items()}
        compare(contenders, url, "read", repeats)


def compare_starts(sources: dict[str, Path], url: str) -> None:
    """Milliseconds until the daemon answers, and that a command takes while it is up."""
    commands = {"--help": ["--help"], "submit": ["submit", "steps=0 latency=0"], "runs": ["runs"]}
    samples = {name: {what: [] for what in ("serve", *commands)} for name in sources}
    for _ in range(_STARTS):
        for name, source in sources.items():
            began = time.perf_counter()
            with rig.daemon(url, source=source) as daemon:
                samples[name]["serve"].append(time.perf_counter() - began)
                for what, words in commands.items():
                    began = time.perf_counter()
                    command = [sys.executable, "-m", "swarm", *words, *daemon.flags]
                    subprocess.run(command, cwd=source, check=True, capture_output=True)
                    samples[name][what].append(time.perf_counter() - began)
    print(f"\n{'start':<16}" + "".join(f"{what:>9}" for what in samples["swarm"]))
    for name, times in samples.items():
        print(f"{name:<16}" + "".join(f"{median(each) * 1000:>9.0f}" for each in times.values()), flush=True)


def kill_inside_a_tool(start: Callable, url: str) -> int:
    """Kill a run of three calls after the second's effect, let it recover as best it can, and count the repeats."""
    prompt, ids = "steps=3 latency=0", rig.new_ids(1)
    with rig.scratch() as folder:
        (effects := folder / "effects").touch()
        env = {"BENCHMARK_EFFECTS": str(effects)}
        with start(url, folder, env) as contender:
            contender.start(prompt, ids)
            rig.until(lambda: effects.read_text().split() == ["0", "1"])
        with start(url, folder, env) as contender:
            contender.start(prompt, ids, again=True)
            contender.answers(ids)
        counts = Counter(effects.read_text().split())
    if set(counts) != {"0", "1", "2"}:
        raise SystemExit(f"The run did not get to its end: {counts}")
    return counts.total() - len(counts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*WORKLOADS, "kill"], help="long, wide, read, kill or start")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-peers", action="store_true", help="only swarm and the floor")
    parser.add_argument("--beside", type=Path, help="another checkout of swarm to measure too, such as a release")
    options = parser.parse_args()
    contenders = {"floor": rig.floor}
    sources = {"swarm": rig.ROOT} | ({"beside": options.beside} if options.beside else {})
    contenders |= {name: partial(rig.daemon, source=source) for name, source in sources.items()}
    if not options.no_peers:
        contenders |= {name: partial(rig.script, script, python_of(name)) for name, (script, _) in PEERS.items()}
    with rig.mock() as url:
        for title in ("long", "wide"):
            if title in options.parts:
                compare(contenders, url, title, options.repeats)
        if "read" in options.parts:
            compare_reads(sources, url, options.repeats)
        if "start" in options.parts:
            compare_starts(sources, url)
        if "kill" in options.parts:
            print(f"\n{'kill':<16}effects repeated, in each trial")
            for name, start in contenders.items():
                print(f"{name:<16}{[kill_inside_a_tool(start, url) for _ in range(options.repeats)]}", flush=True)


if __name__ == "__main__":
    main()
