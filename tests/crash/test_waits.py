import signal
from contextlib import suppress

import pytest

from tests.crash.trial import named
from tests.features.strategies.support import lines
from tests.support.model import call, say
from tests.support.waiting import eventually

KINDS = ("parent.parks.sleep", "parent.wakes.sleep", "parent.parks.signal", "parent.wakes.signal")


@pytest.mark.slow
@pytest.mark.both_stores
@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_kill_where_a_wait_begins_or_its_time_ends_it_loses_and_repeats_nothing(site, model, trials, moment):
    waits = call("sleep", seconds=0.5), call("wait_for", name="never", timeout=0.5)
    model.on("nap", *waits, named(lambda name, _: call("pay", name=name)), say("done"))
    trial, ids = trials(main={"tools": ["wait", "pay"]}), [f"t{number}" for number in range(len(KINDS))]
    for id, kind in zip(ids, KINDS, strict=True):
        trial.start([kind, moment])
        eventually(site.is_up)
        with suppress(OSError):
            site.run(f"nap {id}", id=id)
            pytest.fail(f"It never came to {kind}.")
        assert trial.died() == -signal.SIGKILL
        trial.start()
        eventually(site.is_up)
        assert (site.wait(id)["output"], site.show(id)["iterations"]) == ("done", 4)
        slept, timed_out, _ = model.requests[-1].results
        assert slept.startswith("Slept") and "timed out" in timed_out
        trial.kill()
    assert lines(site, "ledger") == ids
