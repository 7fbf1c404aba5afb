import subprocess

import pytest

from swarm.config.load import load_config
from tests.support.site import ROOT


@pytest.mark.parametrize(
    ("files", "buses"),
    [
        (["compose.yaml"], ["embedded"]),
        (["compose.yaml", "compose.nats.yaml"], ["nats"]),
        (["compose.yaml", "compose.mqtt.yaml"], ["mqtt"]),
        (["compose.fleet.yaml"], ["nats"] * 3),
    ],
)
def test_compose_gives_each_daemon_a_valid_configuration_and_only_its_own_secrets(
    deployment, monkeypatch, files, buses
):
    services = deployment.services(*files)
    daemons = {name: service for name, service in services.items() if "build" in service}
    for (name, service), bus in zip(daemons.items(), buses, strict=True):
        for variable, value in service["environment"].items():
            monkeypatch.setenv(variable, value)
        config = load_config(deployment.folder / "config/agents.yaml")
        assert config.bus.kind == bus and name in config.http.hosts
        known = {secret for secret, value in deployment.secrets.items() if value and value in str(service)}
        known.discard("MQTT_CLIENT_ID")
        assert known <= {"SWARM_TOKEN", "DAEMON_PASSWORD", "STORE_PASSWORD"}
        assert {deployment.secrets[secret] for secret in known} <= set(config.secrets())
        assert not {"sqlite", "embedded"} & set(config.secrets())
    assert all("127.0.0.1" in str(port) for service in services.values() for port in service.get("ports", ()))


def test_secrets_are_private_never_replaced_and_needed(fresh_deployment):
    before = (file := fresh_deployment.folder / ".env").read_text()
    assert subprocess.run([file.with_name("make-env.sh")], capture_output=True).returncode != 0
    assert file.read_text() == before and file.stat().st_mode & 0o077 == 0
    file.unlink()
    assert "run make-env.sh first" in fresh_deployment.compose("compose.yaml").stderr


def test_the_image_is_built_from_files_that_the_builder_is_given():
    lines = [line.split() for line in (ROOT / "deploy/Dockerfile").read_text().splitlines()]
    copied = {name for words in lines if words[:1] == ["COPY"] and "--from=build" not in words for name in words[1:-1]}
    assert copied == {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    assert all((ROOT / name).exists() for name in copied)
