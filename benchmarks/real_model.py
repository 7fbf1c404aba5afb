"""How many small jobs a real model gets done with swarm's default prompt and tools, each through `swarm serve`."""

import argparse
import json
import time
from pathlib import Path

from benchmarks import rig
from benchmarks.real_tasks import HELD_OUT, TUNING, Effect, Job

HALVES = {"tuning": TUNING, "held-out": HELD_OUT}


def configuration(job: Job, options: argparse.Namespace) -> dict:
    """The limits only save time on a CPU."""
    model = {"base_url": options.url, "model": options.model, "body": {"temperature": 0}}
    agent = {"workspace": "work", "budget": {"iterations": 8}, "children": {"iterations": 6}}
    beat = {"heartbeat": {"every": "1d"}} if job.kind == "heartbeat" else {}
    return {
        "models": {"default": model | {"context_window": 8192, "max_output_tokens": 160, "timeout": 900}},
        "agents": {"main": agent | beat | {"skills": {"learn": False}}},
    }


def attempt(job: Job, folder: Path, options: argparse.Namespace) -> tuple[bool, dict, dict]:
    """Whether the job was done, its result and its trace."""
    work, memory = folder / "work", folder / "home/memory/shared"
    given = job.files | ({"HEARTBEAT.md": job.prompts} if job.kind == "heartbeat" else {})
    work.mkdir()
    for path, text in [*((work / name, text) for name, text in given.items()), (memory / "MEMORY.md", job.memory)]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    with rig.daemon(options.url, folder, config=configuration(job, options), source=options.source) as daemon:
        for prompt in [job.prompts] if isinstance(job.prompts, str) else job.prompts:
            if job.kind == "heartbeat":
                id = daemon.call("schedule.run", name=daemon.call("schedule.list")[0]["name"])["id"]
            else:
                id = daemon.call("submit", task={"prompt": prompt, "session": "job"})["id"]
            result = daemon.call("wait", id=id, timeout=3600)
        children = sum(daemon.call("show", id=child)["status"] == "completed" for child in result["children"])
        trace = daemon.call("observe.trace", id=id)
    files = {str(path.relative_to(work)): path.read_text() for path in work.rglob("*") if path.is_file()}
    remembered = "".join(path.read_text() for path in memory.glob("*.md"))
    touched = {name for name in files | given if files.get(name) != given.get(name)}
    effect = Effect(result["output"] or "", files, remembered, children)
    return result["status"] == "completed" and touched <= set(job.changes) and job.is_done(effect), result, trace


def steps(span: dict, depth: int = 0) -> None:
    if span["kind"] in ("model", "tool") and (span["kind"] == "tool" or span["output"]):
        given = span["input"] if span["kind"] == "tool" else ""
        print(f"{'  ' * depth}{span['name']} {given} -> {json.dumps(span['output'])[:400]}")
    for child in span["children"]:
        steps(child, depth + 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", required=True, help="the server, such as http://127.0.0.1:11434/v1")
    parser.add_argument("--model", required=True)
    parser.add_argument("--source", type=Path, default=rig.ROOT, help="another checkout of swarm to measure")
    parser.add_argument("--half", choices=HALVES, action="append")
    parser.add_argument("--job", action="append", help="only the jobs whose names hold this")
    parser.add_argument("--steps", action="store_true", help="show what the model did")
    options = parser.parse_args()
    for half in options.half or HALVES:
        jobs = [job for job in HALVES[half] if any(word in job.name for word in options.job or [""])]
        jobs.sort(key=lambda job: job.memory)  # memory is in the system prompt, which the server then reads anew
        done = 0
        for job in jobs:
            began = time.monotonic()
            with rig.scratch() as folder:
                passed, result, trace = attempt(job, folder, options)
            done += passed
            facts = f"{result['status']}, {result['iterations']} iterations, {time.monotonic() - began:.0f} s"
            print(f"{'done' if passed else 'MISSED':<8}{job.kind:<11}{job.name:<22}{facts}", flush=True)
            if options.steps:
                steps(trace)
        print(f"{half}: {done} of {len(jobs)} done", flush=True)


if __name__ == "__main__":
    main()
