import pytest

from swarm.core.task import Origin, Task
from swarm.daemon.desk import Desk
from swarm.daemon.intake import admit


@pytest.fixture
def run_from(site):
    """Run a task as one of swarm's own sources would."""

    def run(source, prompt, user=None, session=None):
        task = Task(prompt=prompt, session=session)
        return site.wait(site.inside(admit(Desk.of(site.node), "main", task, Origin(source, user))))

    return run
