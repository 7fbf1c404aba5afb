"""The example of a returns desk: its own tests and cases, and tickets on a real stream through kills."""

import json
import shutil
import signal
import subprocess
import sys
from collections import Counter
from contextlib import suppress

import pytest

from swarm.config.document import read_document
from swarm.core.errors import Conflict, NotFound
from tests.crash.test_kill import _is_running
from tests.features.bus.test_triggers import Desk
from tests.support.brokers import nats_server  # noqa: F401
from tests.support.model import say
from tests.support.site import ROOT
from tests.support.waiting import eventually

EXAMPLE = ROOT / "examples/returns"
KINDS = (
    "triggers._store",
    "firings.start_due",
    "parent.parks.signal",
    "queries.send",  # a signal
    "parent.parks.approval",
    "queries.settle",  # an approval
    "queries.admit",  # a fork
)


def script(model):
    for order in (4471, 4472):
        model.on(f"order {order}", say(json.dumps({"kind": "return", "order": order})))
    model.on("Sundays", say('{"kind": "other", "order": null}'))


@pytest.mark.slow
def test_its_own_tests_and_cases_pass(site, model):
    folder = shutil.copytree(EXAMPLE, site.folder / "returns")
    ran = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=folder, env=site.env, capture_output=True, text=True
    )
    assert "4 passed" in ran.stdout, ran.stdout
    script(model)
    site.env |= {"OPENAI_API_KEY": "a-key-for-a-test", "OPENAI_BASE_URL": model.url}
    assert site.json("eval", folder / "cases.yaml")["variants"][0]["passed"] == 4


def attend(site, id):
    """Do what the warehouse, the approver or a developer does next. True once all is done."""
    with suppress(OSError, NotFound, Conflict):
        run = site.show(id)
        if (reason := (run["waiting_for"] or {}).get("reason")) == "signal":
            site.ask("waits.signal", id=id, name="parcel", data={"state": "whole"}, signal_id="scan")
        elif reason == "approval":
            site.ask("approvals.approve", id=id)
        elif run["finished"]:
            return site.ask("forks.fork", id=run["children"][0], new_id=f"fork-{id}")["finished"]
    return False


@pytest.mark.slow
@pytest.mark.both_stores
@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_kill_at_each_new_kind_of_commit_loses_no_ticket_and_repeats_no_refund(
    site,
    model,
    trials,
    nats_server,  # noqa: F811
    moment,
):
    script(model)
    agents, desk = read_document(EXAMPLE / "agents.yaml").data["agents"], Desk(nats_server).create()
    bus, done = {"url": nats_server.url, "ack_seconds": 0.5}, desk.peer.listen("returns.done")
    trial = trials(main=agents.pop("main"), agents=agents, plugins=[str(EXAMPLE / "shop.py")], bus=bus)
    ids = [f"ticket-{number}" for number in range(len(KINDS))]
    for number, (id, kind) in enumerate(zip(ids, KINDS, strict=True)):
        trial.start([kind, moment])
        desk.file([number], number=number, text="Take order 4471 back.")
        eventually(lambda: attend(site, id) or not _is_running(trial.pid))  # noqa: B023
        assert not _is_running(trial.pid) and trial.died() == -signal.SIGKILL, kind
        trial.start()
        eventually(lambda: attend(site, id))  # noqa: B023
        if id != ids[-1]:
            trial.kill()
    runs = {run["id"]: run for run in site.ask("runs", limit=100) if not run["parent"]}
    assert sorted(runs) == sorted([*ids, *(f"fork-{id}" for id in ids)])
    assert {run["status"] for run in runs.values()} == {"completed"}
    assert {runs[id]["output"] for id in ids} == {"Refunded 59.90 on order 4471."}
    labels = [path.read_text() for path in (site.workspace / "labels").iterdir()]
    for effects in (labels, (site.workspace / "refunds").read_text().splitlines()):
        assert Counter(line.split()[0] for line in effects) == Counter(ids)
    assert site.read(lambda tx: tx.value("SELECT count(*) FROM waits")) == 0
    eventually(lambda: {result["id"] for result in done} == set(ids))
