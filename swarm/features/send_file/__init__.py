"""`send_file`: files that go with a run's answer."""

from swarm.core.feature import Feature

FEATURE = Feature(__name__, operations={"files": "operations"})
