import re
import subprocess

import pytest
import yaml

from tests.support.model import call, say
from tests.support.site import ROOT
from tests.support.waiting import program

pytestmark = pytest.mark.slow

FOLDER = ROOT / "deploy/prometheus"
RULES = yaml.safe_load((FOLDER / "alerts.yml").read_text())["groups"][0]["rules"]
# Each series' first value and what it gains in a minute. Two workers' sum would cross most of the thresholds.
HEALTHY = {
    "up{}": "1+0",
    "swarm_queue_depth{}": "600+0",
    "swarm_queue_age_seconds{}": "3000+0",
    'swarm_ready{check="claims"}': "1+0",
    'swarm_ready{check="broker"}': "1+0",
    'swarm_runs_held{reason="model"}': "0+0",
    'swarm_runs_held{reason="child"}': "9+0",
    'swarm_model_requests_total{model="m",outcome="answered"}': "0+20",
    'swarm_model_requests_total{model="m",outcome="transient"}': "0+1",
    "swarm_dead_letters{}": "0+0",
    "swarm_trigger_drops_total{}": "40+0",
    "swarm_approval_age_seconds{}": "1500+0",
    'swarm_iterations_total{agent="main"}': "0+5",
    'swarm_iterations_total{agent="idle"}': "0+0",
    'swarm_runs_ended_total{status="completed"}': "0+9",
    'swarm_runs_ended_total{status="failed"}': "0+1",
    "swarm_outbox_age_seconds{}": "600+0",
    "swarm_schedule_lag_seconds{}": "200+0",
    'swarm_cost_total{agent="main"}': "0+0.1",
    **{f'swarm_model_seconds_bucket{{model="m",le="{le}"}}': "0+5" for le in ("60.0", "300.0", "+Inf")},
    **{f'swarm_event_loop_lag_seconds_bucket{{le="{le}"}}': "0+30" for le in ("0.1", "1.0", "+Inf")},
}
# What differs, and on which workers.
TROUBLES = {
    "SwarmDown": ({"up{}": "0+0"}, "ab"),
    "SwarmWorkerDown": ({"up{}": "0+0"}, "a"),
    "SwarmStalled": ({'swarm_iterations_total{agent="main"}': "7+0"}, "ab"),
    "SwarmQueueLong": ({"swarm_queue_depth{}": "1200+0"}, "ab"),
    "SwarmNotClaiming": ({'swarm_ready{check="claims"}': "0+0"}, "a"),
    "SwarmBrokerAway": ({'swarm_ready{check="broker"}': "0+0"}, "a"),
    "SwarmModelAway": ({'swarm_runs_held{reason="model"}': "1+0"}, "ab"),
    "SwarmModelFailing": ({'swarm_model_requests_total{model="m",outcome="transient"}': "0+10"}, "ab"),
    "SwarmQueueOld": ({"swarm_queue_age_seconds{}": "3000+60"}, "ab"),
    "SwarmDeadLetters": ({"swarm_dead_letters{}": "1+0"}, "ab"),
    "SwarmTriggersDropping": ({"swarm_trigger_drops_total{}": "40+1"}, "ab"),
    "SwarmApprovalWaiting": ({"swarm_approval_age_seconds{}": "2000+0"}, "ab"),
    "SwarmRunsFailing": ({'swarm_runs_ended_total{status="failed"}': "0+4"}, "ab"),
    "SwarmDeliveryStuck": ({"swarm_outbox_age_seconds{}": "0+60"}, "ab"),
    "SwarmSchedulesLate": ({"swarm_schedule_lag_seconds{}": "400+0"}, "ab"),
    "SwarmSpendingHigh": ({'swarm_cost_total{agent="main"}': "0+0.3"}, "ab"),
    "SwarmModelSlow": ({'swarm_model_seconds_bucket{model="m",le="60.0"}': "0+1"}, "ab"),
    "SwarmEventLoopSlow": ({'swarm_event_loop_lag_seconds_bucket{le="0.1"}': "0+1"}, "a"),
}


def promtool(*words):
    done = subprocess.run([program("promtool"), *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def case(alert, changes, workers):
    series = [
        {"series": name.replace("{", f'{{job="swarm",instance="{worker}",'), "values": f"{values}x70"}
        for worker in "ab"
        for name, values in (HEALTHY | (changes if worker in workers else {})).items()
    ]
    firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
    check = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "65m", "exp_samples": firing}
    return {"name": alert or "healthy", "interval": "1m", "input_series": series, "promql_expr_test": [check]}


def test_each_trouble_fires_its_own_alert_once_and_a_healthy_fleet_none(tmp_path):
    cases = [case(None, {}, ""), *(case(rule["alert"], *TROUBLES[rule["alert"]]) for rule in RULES)]
    (tmp_path / "cases.yml").write_text(yaml.safe_dump({"rule_files": [str(FOLDER / "alerts.yml")], "tests": cases}))
    promtool("test", "rules", tmp_path / "cases.yml")
    promtool("check", "config", "--syntax-only", FOLDER / "prometheus.yml")


def test_the_rules_name_only_what_a_daemon_reports(site, model):
    model.on("work", call("list_files"), say("done"))
    site.start()
    site.run("work")
    text = site.ask("observe.metrics")
    named = set(re.findall(r'swarm_\w+(?:\{\w+="\w+"\})?', " ".join(rule["expr"] for rule in RULES)))
    assert named and not [name for name in named if not re.search(rf"(?m)^{re.escape(name)}[ {{]", text)]
