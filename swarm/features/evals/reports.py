"""The trials as a table, as JSON and as JUnit XML."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from xml.etree import ElementTree

from swarm.core.text import Json
from swarm.features.evals.trial import Trial

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def summary(trials: Sequence[Trial]) -> Json:
    variants = []
    for name, own in _by_variant(trials).items():
        costs = [trial.cost for trial in own if trial.tokens]
        totals = {
            key: sum(getattr(trial, key) for trial in own) for key in ("passed", "iterations", "tokens", "seconds")
        }
        cost = None if None in costs or not costs else sum(filter(None, costs))
        variants.append({"name": name, "trials": len(own), **totals, "cost": cost})
    return {"passed": all(trial.passed for trial in trials), "variants": variants, "trials": list(map(asdict, trials))}


def rows(trials: Sequence[Trial]) -> Iterator[list[str]]:
    """A header, a row for each case, and the totals. Each variant has a column."""
    groups, totals = _by_variant(trials), summary(trials)["variants"]
    yield ["CASE", *groups]
    for case in dict.fromkeys(trial.case for trial in trials):
        yield [case, *(_score([trial.passed for trial in own if trial.case == case]) for own in groups.values())]
    yield ["(passed)", *(f"{each['passed']} of {each['trials']}" for each in totals)]
    yield ["(tokens)", *(f"{each['tokens']:,}" for each in totals)]
    if any(each["cost"] is not None for each in totals):
        yield ["(cost)", *("-" if each["cost"] is None else f"{each['cost']:.4f}" for each in totals)]
    yield ["(seconds)", *(f"{each['seconds']:.1f}" for each in totals)]


def junit(trials: Sequence[Trial]) -> bytes:
    root, is_repeated = ElementTree.Element("testsuites", _counts(trials)), any(each.attempt > 1 for each in trials)
    for variant, own in _by_variant(trials).items():
        suite = ElementTree.SubElement(root, "testsuite", _counts(own), name=variant)
        for trial in own:
            name = f"{trial.case} #{trial.attempt}" if is_repeated else trial.case
            case = ElementTree.SubElement(suite, "testcase", name=name, classname=variant, time=f"{trial.seconds:.3f}")
            if trial.failures:
                ElementTree.SubElement(case, "failure", message=trial.failures[0]).text = "\n".join(trial.failures)
            ElementTree.SubElement(case, "system-out").text = "\n".join([*trial.notes, trial.output or ""])
    return _NOT_IN_XML.sub("\ufffd", ElementTree.tostring(root, "unicode")).encode() + b"\n"


def _by_variant(trials: Sequence[Trial]) -> dict[str, list[Trial]]:
    names = dict.fromkeys(trial.variant for trial in trials)
    return {name: [trial for trial in trials if trial.variant == name] for name in names}


def _score(passes: list[bool]) -> str:
    return ("pass" if all(passes) else "FAIL") + (f" {sum(passes)}/{len(passes)}" if passes[1:] else "")


def _counts(trials: Sequence[Trial]) -> dict[str, str]:
    failures, seconds = sum(not trial.passed for trial in trials), sum(trial.seconds for trial in trials)
    return {"tests": str(len(trials)), "failures": str(failures), "errors": "0", "time": f"{seconds:.3f}"}
