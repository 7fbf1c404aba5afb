"""The Dockerfile and the Compose files, on Docker, with Debian's Python and brokers in place of the official images."""

import json
import re

import pytest
import yaml

from tests.support.model import say
from tests.support.site import ROOT
from tests.vm.guest import MODEL_URL
from tests.vm.manual import block
from tests.vm.service import KEY, shell

COMPOSE = "cd /srv/swarm/deploy; docker-compose"
OFFLINE_PIP = "COPY . /wheels", "ENV PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels PIP_COMPILE=false"


def image_of(file, service):
    return yaml.safe_load((ROOT / "deploy" / file).read_text())["services"][service]["image"]


@pytest.fixture(scope="module")
def greeting(guest, images):
    """Follow the manual's first steps. Gives what the last one printed."""
    (python,) = re.findall(r"ARG PYTHON=(.*)", (ROOT / "deploy/Dockerfile").read_text())
    images.add("docker", f"python:{python}-slim", "root", *OFFLINE_PIP)
    config = yaml.safe_load((ROOT / "deploy/config/agents.yaml").read_text())
    config["models"] = {"default": {"base_url": MODEL_URL, "model": "scripted", "api_key": "${OPENAI_API_KEY}"}}
    config["agents"]["main"] |= {"tools": ["shell"], "permissions": {"shell": "allow"}, "skills": {"learn": False}}
    guest.write("/srv/swarm/deploy/config/agents.yaml", yaml.safe_dump(config))
    guest.model.on("Say hello", say("Hello."))
    # Debian has the first Compose, which is a program of its own and must be told that there is no terminal.
    steps = block("deploy.md", "Containers, brokers and alerts").replace("docker compose", "docker-compose")
    steps = steps.replace(" exec ", " exec -T ")
    try:
        yield guest.sh(f"cd /srv/swarm; export OPENAI_API_KEY={KEY} COMPOSE_HTTP_TIMEOUT=600\n{steps}")
    finally:
        print(guest.sh(f"{COMPOSE} logs --tail 60; docker-compose down --volumes --remove-orphans; rm .env"))


def api(guest, path, body=None):
    """Ask through the published port."""
    curl = 'curl -sS --fail-with-body -H "Authorization: Bearer $SWARM_TOKEN"' + " --json @-" * bool(body)
    script = f". /srv/swarm/deploy/.env; {curl} 'http://127.0.0.1:8420{path}'"
    return json.loads(guest.sh(script, input=json.dumps(body)))


def until_ready(guest):
    guest.until("curl -sf http://127.0.0.1:8420/readyz")


def test_the_manuals_steps_build_a_confined_daemon_that_is_healthy_and_survives_a_kill(guest, greeting):
    assert greeting.endswith("Hello.")
    assert guest.model.asked("Say hello")[0].headers["Authorization"] == f"Bearer {KEY}"
    until_ready(guest)
    container = guest.sh(f"{COMPOSE} ps -q swarm")
    guest.until(f"docker inspect -f {{{{.State.Health.Status}}}} {container} | grep -qx healthy")

    look = "id -u; grep CapEff /proc/self/status; for each in /opt/swarm /etc/swarm /var/tmp /tmp .; do "
    look += "[ -w $each ] && echo $each; done"
    pay = "echo paid >> ledger; sleep 300"
    guest.model.on("pay once", shell(look), shell(pay), shell("cat ledger"), say("done"))
    api(guest, "/v1/agents/main/tasks", {"id": "paying", "prompt": "pay once"})
    guest.until("pgrep -fx 'sleep 300'")
    guest.sh(f"kill -KILL $(pgrep -P $(docker inspect -f {{{{.State.Pid}}}} {container}))")
    guest.until("! pgrep -fx 'sleep 300'")
    until_ready(guest)
    assert api(guest, "/v1/runs/paying?wait=120")["status"] == "completed"
    seen, interrupted, ledger = guest.model.asked("pay once")[-1].results
    assert seen.split() == ["10001", "CapEff:", "0" * 16, "/tmp", ".", "[exit", "status", "0]"]
    assert interrupted.startswith("Outcome unknown") and ledger == "paid\n[exit status 0]"


@pytest.mark.parametrize(
    ("bus", "image", "instruction"),
    [
        ("nats", image_of("services.yaml", "nats"), 'ENTRYPOINT ["/usr/sbin/nats-server"]'),
        ("mqtt", image_of("compose.mqtt.yaml", "mosquitto"), "RUN install -d -o mosquitto /mosquitto/data"),
    ],
    ids=["nats", "mqtt"],
)
def test_a_broker_joins_and_carries_an_operators_task(guest, images, greeting, bus, image, instruction):
    images.add("docker", image, "root", instruction)
    compose = f"export OPENAI_API_KEY={KEY}; {COMPOSE} -f compose.yaml -f compose.{bus}.yaml"
    guest.sh(f"{compose} up -d --remove-orphans")
    until_ready(guest)
    guest.model.on(f"over {bus}", say("Carried."))
    url = f"{bus}://operator:$OPERATOR_PASSWORD@127.0.0.1"
    script = f"swarm wait --bus {url} --timeout 120 $(swarm submit --bus {url} 'over {bus}')"
    assert guest.sh(f". /srv/swarm/deploy/.env; {script}") == "Carried."
