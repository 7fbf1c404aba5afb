import os

import pytest

from tests.features.fleet.soak import CLEAN, Soak
from tests.support.brokers import nats_cluster

pytestmark = pytest.mark.slow

TREES = int(os.environ.get("SWARM_SOAK_TREES", 36))
SEED = int(os.environ.get("SWARM_SOAK_SEED", 1))


@pytest.mark.timeout(400 + 2 * TREES)
def test_soak_of_a_fleet(tmp_path, model, own_postgres, request):
    brokers = nats_cluster(tmp_path)
    for broker in brokers:
        request.addfinalizer(broker.stop)
    soak = Soak(tmp_path, model, own_postgres, brokers, SEED)
    request.addfinalizer(soak.close)
    soak.run(TREES)
    faults = soak.faults()
    seen = {
        "ticks": soak.count("ticks WHERE run IS NOT NULL"),
        "leases that ran out": soak.logged("silent for limits.lease_seconds"),
        "workers that joined again": soak.logged("Joining again"),
    }
    unknown = soak.count("journal WHERE position('Outcome unknown' IN body) > 0")
    print(f"\n{len(soak.published)} trees under {dict(soak.struck)}\n{seen}, {unknown} unknown outcomes\n{faults}")
    assert faults == CLEAN
    assert (len(soak.published), len(soak.struck)) == (TREES, 6)
    assert all(seen.values())
    assert not soak.logged("Traceback")
