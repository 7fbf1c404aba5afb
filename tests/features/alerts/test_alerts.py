import pytest

from swarm.config.load import load_config
from swarm.core.errors import ConfigError
from swarm.store import outbox
from tests.support.overhearing import overhear
from tests.support.site import toolbox_of
from tests.support.waiting import eventually


def post(site, *texts):
    async def write():
        for text in texts:
            await site.node.store.write(outbox.alert, "test", text)

    site.inside(write())


def recent(site):
    return [alert["text"] for alert in site.ask("alerts.recent")]


def test_an_alert_reaches_the_log_the_status_and_each_target(site, caplog):
    site.configure(alerts=["ops.first", "ops.second"])
    site.start()
    first, second = overhear(site, "ops.first"), overhear(site, "ops.second")
    post(site, "Out of paper.")
    eventually(lambda: first and second and "Alert: Out of paper." in caplog.text)
    assert first == second == [b"Out of paper."]
    assert "Out of paper." in site.cli("status").stdout


@pytest.mark.both_stores
def test_the_latest_twenty_are_kept_in_order_through_a_restart(site):
    texts = [f"alert {number}" for number in range(25)]
    site.start()
    post(site, *texts)
    eventually(lambda: texts[-1] in recent(site))
    site.stop()
    site.start()
    assert recent(site) == texts[5:]


def test_a_daily_cap_reaches_the_alerts(site):
    site.configure({"daily": {"tokens": 10}})
    site.start()
    site.submit("hello")
    (alert,) = eventually(lambda: site.ask("daemon.status")["alerts"])
    assert "daily.tokens" in alert["text"]


def test_swarms_own_subjects_follow_the_prefix(site):
    site.configure(bus={"prefix": "shop"}, alerts="shop.task.main")
    with pytest.raises(ConfigError, match=r"alerts: 'shop\.task\.main' is one of swarm's own"):
        toolbox_of(load_config(site.config))
