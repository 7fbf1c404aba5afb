import asyncio

import pytest

from swarm import ModelError, ModelProvider
from swarm.config.models import Model
from swarm.models.base import ignore
from swarm.models.packaged import Packaged


def packaged(behave):
    class Acme(ModelProvider):
        async def complete(self, request, on_text):
            return await behave()

        async def close(self):
            raise SystemExit

    return Packaged("default", Model(timeout=0.05), Acme)


@pytest.mark.parametrize(
    ("raised", "kind", "retry_after"),
    [
        (SystemExit(3), "request", None),
        (KeyboardInterrupt(), "request", None),
        (asyncio.CancelledError(), "request", None),
        (ConnectionResetError(), "transient", None),
        (ModelError("made up", "?"), "request", None),
        (ModelError("rate_limit", "slow", "2"), "rate_limit", 2),
        (ModelError("rate_limit", "slow", "soon"), "rate_limit", None),
        (ModelError("key", "wrong"), "key", None),
    ],
)
async def test_whatever_a_package_raises_fails_that_call_alone(raised, kind, retry_after):
    async def fail():
        raise raised

    provider = packaged(fail)
    with pytest.raises(ModelError) as caught:
        await provider.complete(b"{}", ignore)
    assert (caught.value.kind, caught.value.retry_after) == (kind, retry_after)
    await provider.close()


async def test_a_call_that_hangs_times_out_and_one_that_is_cancelled_stays_so():
    provider = packaged(asyncio.Event().wait)
    with pytest.raises(ModelError, match="no answer within `timeout`"):
        await provider.complete(b"{}", ignore)
    call = asyncio.create_task(provider.complete(b"{}", ignore))
    await asyncio.sleep(0)
    call.cancel()
    await asyncio.wait([call])
    assert call.cancelled()
