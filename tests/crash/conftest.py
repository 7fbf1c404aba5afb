from contextlib import ExitStack, closing

import pytest

from tests.crash.trial import Trial
from tests.crash.workload import Workload


@pytest.fixture
def trials(site):
    """Makes a `Trial`, and kills its last daemon at the end."""
    made = []
    yield lambda **options: made.append(Trial(site, **options)) or made[-1]
    for trial in made:
        trial.kill()


@pytest.fixture
def workloads(site, trials):
    """Makes a `Workload`, and the `Trial` that it runs on."""
    with ExitStack() as exits:

        def make(**options):
            workload = exits.enter_context(closing(Workload([site], **options)))
            trial = trials(main=workload.agent, telemetry=workload.telemetry)
            workload.script(site.model)
            return workload, trial

        yield make
