"""swarm under the guest's systemd, installed as the manual says."""

import json
import shlex

import yaml

from swarm.core.task import new_id
from tests.support.model import call, say
from tests.support.site import merged
from tests.support.tools import SHELL
from tests.vm.guest import MODEL_URL
from tests.vm.manual import block

KEY = "key-from-a-credential"
WAIT = "until [ -e go ]; do sleep 0.2; done"


def shell(command):
    return call("shell", command=command)


class Service:
    user: str  # who looks after it
    scope: str  # the option for systemctl and journalctl
    heading: str
    config: str
    unit: str
    example: str
    workspace: str
    engine: str

    def __init__(self, guest):
        self.guest, self.model = guest, guest.model

    def sh(self, script, **options):
        return self.guest.sh(script, self.user, **options)

    def systemctl(self, words, **options):
        return self.sh(f"systemctl {self.scope} {words}", **options)

    def show(self, property):
        return self.systemctl(f"show swarm --value -p {property}")

    def until(self, property, value):
        """Wait until a property of the unit matches a pattern."""
        self.guest.until(f"systemctl {self.scope} show swarm -p {property} | grep -qxP '{property}={value}'", self.user)

    def journal(self, options=""):
        return self.sh(f"journalctl {self.scope} -q -u swarm -o cat {options}")

    def configure(self, **changes):
        agent = SHELL | {"workspace": self.workspace, "skills": {"learn": False}}
        config = {
            "models": {"default": {"base_url": MODEL_URL, "model": "scripted", "api_key": "${MODEL_KEY}"}},
            "agents": {
                "main": agent,
                "boxed": agent | {"backend": "sandbox"},
                "contained": agent | {"backend": {"kind": "docker", "engine": self.engine}},
            },
        }
        self.guest.write(self.config, yaml.safe_dump(merged(config, changes)), self.user)

    def install(self):
        self.configure()
        self.sh(f"mkdir -p {self.workspace}; chmod 777 {self.workspace}")
        self.sh(f"echo {KEY} | {{\n{block('service.md', self.heading)}}}")

    def drop_in(self, text):
        """What `systemctl edit` does."""
        self.guest.write(f"{self.unit}.d/override.conf", text, self.user)
        self.systemctl("daemon-reload")

    def remove(self):
        self.systemctl("disable --now swarm")
        self.sh(f"rm -rf {self.unit}* {self.workspace} $(dirname {self.config})")
        self.systemctl("daemon-reload")

    def submit(self, *turns, options=""):
        """Have the model take these turns. The prompt is also the run's id."""
        self.model.on(id := new_id(), *turns, say("done"))
        self.sh(f"swarm submit {id} --id {id} {options}")
        return id

    def told(self, id):
        """Wait for a run, and give what the model was told of each call."""
        assert json.loads(self.sh(f"swarm wait {id} --timeout 300 --json"))["status"] == "completed"
        return self.model.asked(id)[-1].results

    def run(self, *turns, options=""):
        return self.told(self.submit(*turns, options=options))

    def in_workspace(self, script):
        return self.sh(f"cd {shlex.quote(self.workspace)}; {script}")

    def until_written(self, *names):
        self.guest.until(" && ".join(f"[ -e {self.workspace}/{name} ]" for name in names))


class SystemService(Service):
    user, scope, heading, engine = "root", "--system", "For the whole machine", "docker"
    config, workspace = "/etc/swarm/agents.yaml", "/srv/work"
    unit, example = "/etc/systemd/system/swarm.service", "/srv/swarm/systemd/swarm.service"

    def allow_containers(self):
        self.drop_in(block("service.md", "Containers", "ini"))

    def remove(self):
        super().remove()
        self.sh("rm -rf /var/lib/swarm /run/swarm; userdel swarm; groupdel swarm || true")


class UserService(Service):
    user, scope, heading, engine = "bob", "--user", "For one user", "podman"
    config, workspace = "~/.config/swarm/agents.yaml", "/home/bob/work"
    unit, example = "~/.config/systemd/user/swarm.service", "/srv/swarm/systemd/user/swarm.service"

    def allow_containers(self):
        self.systemctl("enable --now podman.socket")
        self.drop_in(block("service.md", "Rootless podman", "ini"))

    def remove(self):
        super().remove()
        self.sh("rm -rf ~/.local/state/swarm; loginctl disable-linger")
