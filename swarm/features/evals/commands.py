"""`swarm eval`."""

import logging
import os
from itertools import count
from pathlib import Path
from typing import Annotated

import typer
import uvloop

from swarm.cli.common import call, note, say_json, say_table
from swarm.cli.options import AsJson
from swarm.config.home import find_config
from swarm.core.errors import ConfigError, suggest
from swarm.daemon import logs
from swarm.features.evals import reports
from swarm.features.evals.cases import Case, Suite, read_suite
from swarm.features.evals.running import run_suite
from swarm.features.evals.saving import append_case
from swarm.features.evals.trial import Trial, Variant


def eval(
    file: Annotated[Path, typer.Argument(help="A YAML file of cases.")],
    case: Annotated[list[str] | None, typer.Option(help="Only the cases whose names hold this.")] = None,
    repeat: Annotated[int | None, typer.Option(min=1, max=1000, help="Run each case this often.")] = None,
    model: Annotated[list[str] | None, typer.Option(help="A name under `models`. Give two to compare them.")] = None,
    against: Annotated[list[Path] | None, typer.Option(help="Another configuration, to compare with.")] = None,
    junit: Annotated[Path | None, typer.Option(help="Write JUnit XML to this file.")] = None,
    save: Annotated[str | None, typer.Option(metavar="RUN", help="Run nothing: add this past run as a case.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run each case in a fresh workspace and state folder. Exits 1 if any fails."""
    if save is not None:
        return _save(file, save)
    suite = read_suite(file.absolute())
    cases, variants = _chosen(suite, case or [""]), _variants(suite, file, against or [], model or [])
    if junit and (junit.is_dir() or not os.access(junit.parent, os.W_OK | os.X_OK)):
        raise ConfigError(f"--junit: cannot write {junit}. Name a file in a folder that exists.")
    repeat = repeat or suite.repeat
    total, numbers = len(cases) * len(variants) * repeat, count(1)

    def show(trial: Trial) -> None:
        where = f" [{trial.variant}]" if variants[1:] else ""
        note(
            f"{next(numbers)}/{total} {'pass' if trial.passed else 'FAIL'} {trial.case}{where} ({trial.seconds:.1f} s)"
        )
        for line in (*trial.failures, *trial.notes):
            note(f"    {line}")

    logs.log_as_command()
    logging.getLogger("swarm").setLevel(logging.WARNING)
    with logs.prints_logged():
        trials = uvloop.run(run_suite(suite, cases, variants, repeat, show))
    if as_json:
        say_json(reports.summary(trials))
    else:
        header, *rows = reports.rows(trials)
        say_table(header, rows)
    if junit:
        junit.write_bytes(reports.junit(trials))
    raise typer.Exit(0 if all(trial.passed for trial in trials) else 1)


def _save(file: Path, run: str) -> None:
    saved = call("evals.case", id=run)
    append_case(file, saved["case"])
    for line in (f"Added the case {run} to {file}. Edit its `expect` to say what is right.", *saved["notes"]):
        note(line)


def _chosen(suite: Suite, parts: list[str]) -> list[Case]:
    names = [case.name for case in suite.cases]
    for part in parts:
        if not any(part in name for name in names):
            raise ConfigError(f"--case: no case has {part!r} in its name. {suggest(part, names)}")
    return [case for case in suite.cases if any(part in case.name for part in parts)]


def _variants(suite: Suite, file: Path, against: list[Path], models: list[str]) -> list[Variant]:
    beside = file.with_name("agents.yaml")
    first = find_config(suite.config or os.environ.get("SWARM_CONFIG") or (beside if beside.is_file() else None))
    variants = []
    for config in dict.fromkeys([first, *map(find_config, against)]):
        label = os.path.relpath(config) if config else "defaults"
        for model in dict.fromkeys(models or [""]):
            name = f"{label}:{model}" if model and against else model or label
            variants.append(Variant(name, config, model or None))
    return variants
