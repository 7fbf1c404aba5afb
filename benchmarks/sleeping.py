"""What sleeping runs cost: the daemon's memory and CPU with them, against the same daemon's before them."""

import argparse
import sys
import time

from benchmarks import rig

_BATCH = 100


def at_rest(daemon: rig.Daemon, seconds: float) -> tuple[float, float]:
    """Megabytes, and the share of a core, once it has done what the runs left for later."""
    daemon.catch_up()
    time.sleep(seconds / 3)
    before = daemon.cpu_seconds()
    time.sleep(seconds)
    return daemon.megabytes(), (daemon.cpu_seconds() - before) / seconds


def asleep(daemon: rig.Daemon) -> int:
    return sum(each["runs"] for each in daemon.call("daemon.status")["waiting_for"] if each["reason"] == "sleep")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--seconds", type=float, default=30, help="over which the CPU is measured")
    options = parser.parse_args()
    with rig.mock() as url, rig.scratch() as folder:
        config = rig.configuration(url) | {"limits": {}, "plugins": [str(rig.CONTENDERS / "nap.py")]}

        def report(daemon: rig.Daemon, when: str) -> None:
            megabytes, cpu = at_rest(daemon, options.seconds)
            if (found := asleep(daemon)) != options.runs:
                sys.exit(f"Only {found:,} runs sleep.")
            above = f"{megabytes - idle_megabytes:.0f} MB above idle, and {cpu:.2%} of a core against {idle_cpu:.2%}"
            print(f"{options.runs:,} sleeping runs, {when}: {above}", flush=True)

        with rig.daemon(url, folder, config=config) as daemon:
            daemon.batch(steps=0, runs=2)
            (idle_megabytes, idle_cpu), ids = at_rest(daemon, options.seconds), rig.new_ids(options.runs)
            for first in range(0, options.runs, _BATCH):
                daemon.start("steps=1 latency=0", ids[first : first + _BATCH])
            rig.until(lambda: not any(daemon.call("runs", status=each) for each in ("queued", "running")), 1800, 1)
            report(daemon, "in the daemon that began them")
        with rig.daemon(url, folder, config=config) as daemon:
            daemon.batch(steps=0, runs=2)
            report(daemon, "after a kill and a restart")


if __name__ == "__main__":
    main()
