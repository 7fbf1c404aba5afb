"""The guest's disk: this machine's release of Debian, from its own apt sources, with swarm installed.

Everything slow happens here, on the host or in a chroot, and is kept until what it is made from changes.

| in the guest | holds |
|---|---|
| `/opt/swarm` | a virtual environment with the working tree's swarm |
| `/opt/released` | what `/opt/swarm` held with the release, if the clone has that commit |
| `/srv/swarm` | the working tree |
| `/srv/wheels` | what swarm and its build depend on |
| `/srv/base.tar` | a small Debian, which stands in for each image that a registry would give |
"""

import hashlib
import platform
import shutil
import subprocess
import sys
from contextlib import contextmanager

from tests.support.site import ROOT

RELEASE = "1381d58"

_SYSTEM = "linux-image-cloud-amd64 systemd-sysv udev dbus-user-session libpam-systemd polkitd openssh-server procps"
_ENGINES = "podman crun uidmap slirp4netns fuse-overlayfs catatonit docker.io docker-compose apparmor"
_GUEST = f"{_SYSTEM} {_ENGINES} python3-venv bubblewrap curl"
_BASE = "passwd python3-venv python-is-python3 nats-server mosquitto"
_TEST_LIBRARIES = ("hypothesis", "psutil", "pytest", "pytest-asyncio", "pytest-timeout")
_EXTRAS = "[postgres,files,ssh]"
_LEFT_OUT = [f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "info", "locale", "man")]

_SETTINGS = """
echo guest > /etc/hostname
echo '127.0.0.1 localhost guest' > /etc/hosts
: > /etc/resolv.conf
printf '[Match]\\nType=ether\\nName=en*\\n[Network]\\nAddress=10.0.2.15/24\\nLinkLocalAddressing=no\\n' \
  > /etc/systemd/network/guest.network
echo 'GatewayPorts yes' > /etc/ssh/sshd_config.d/guest.conf
systemctl enable systemd-networkd
systemctl disable docker.service containerd.service
systemctl mask timers.target getty.target podman.service podman-restart.service podman-auto-update.service
for user in alice bob; do id $user || useradd --create-home --shell /bin/bash $user; done
"""


def execute(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def has_release():
    return subprocess.run(["git", "-C", ROOT, "cat-file", "-e", RELEASE], capture_output=True).returncode == 0


def debian_sources():
    """The lines for Debian itself, of this release, among the sources that apt has read."""
    codename = platform.freedesktop_os_release().get("VERSION_CODENAME")
    wanted = ["Origin: Debian", "Component: main", f"Codename: {codename}"]
    lines = execute("apt-get", "indextargets", "--format", "deb $(REPO_URI) $(RELEASE) main", *wanted)
    return sorted(set(lines.splitlines()))


class Disk:
    def __init__(self, cache):
        self.cache, self.root = cache, cache / "root"
        self.kernel, self.initrd = self.root / "vmlinuz", self.root / "initrd.img"

    def write(self, folder):
        """Put `disk.img` in `folder`, with the `key` that logs in to it and its `known_hosts`."""
        self.prepare()
        execute("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key")
        (self.root / "etc/ssh/keys").write_text((folder / "key.pub").read_text())
        (self.root / "etc/ssh/sshd_config.d/keys.conf").write_text("AuthorizedKeysFile /etc/ssh/keys\n")
        (folder / "known_hosts").write_text("guest " + (self.root / "etc/ssh/ssh_host_ed25519_key.pub").read_text())
        execute("mke2fs", "-q", "-t", "ext4", "-E", "lazy_itable_init=0", "-d", self.root, folder / "disk.img", "6G")

    def prepare(self):
        self.cache.mkdir(parents=True, exist_ok=True)
        with self._unless_made("cache/debian", _GUEST, _BASE, *debian_sources()) as needed:
            if needed:
                self._bootstrap()
        self._inside("sh", "-ec", _SETTINGS)
        source = self._copy_working_tree()
        pins = [(ROOT / name).read_text() for name in ("pyproject.toml", "requirements.lock")]
        with self._unless_made("cache/libraries", *pins, _EXTRAS, *_TEST_LIBRARIES) as needed:
            if needed:
                self._install_libraries(source)
        if has_release() and not (self.root / "opt/released").exists():
            self._install_release()
        self._install(source)
        self._inside("python3", "-m", "compileall", "-q", "/srv/swarm/swarm", "/srv/swarm/tests/support")

    @contextmanager
    def _unless_made(self, name, *inputs):
        stamp, digest = self.root / "var" / name, hashlib.sha256(repr(inputs).encode()).hexdigest()
        yield not stamp.exists() or stamp.read_text() != digest
        stamp.write_text(digest)

    def _bootstrap(self):
        shutil.rmtree(self.root, ignore_errors=True)
        sources = debian_sources()
        suite = sources[0].split()[2]
        # In a namespace of its own, so that an interrupted build leaves nothing mounted in the cache.
        for variant, packages, target in (("minbase", _GUEST, ""), ("essential", _BASE, "srv/base.tar")):
            options = ["--mode=unshare", f"--variant={variant}", f"--include={packages}", *_LEFT_OUT]
            execute("mmdebstrap", *options, suite, self.root / target, *sources)

    def _copy_working_tree(self):
        shutil.rmtree(copy := self.root / "srv/swarm", ignore_errors=True)
        for name in execute("git", "-C", ROOT, "ls-files", "-z", "-co", "--exclude-standard").split("\0"):
            if (ROOT / name).is_file():
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, copy / name)
        return copy

    def _install_libraries(self, source):
        for folder in ("srv/wheels", "opt/swarm", "opt/released"):
            shutil.rmtree(self.root / folder, ignore_errors=True)
        # The system's Python is the guest's version, which the one that runs the tests may not be.
        pip = [sys.executable, "-m", "pip", "--python", "/usr/bin/python3"]
        wanted = [f"{source}{_EXTRAS}", "hatchling", *_TEST_LIBRARIES]
        execute(*pip, "wheel", "-c", ROOT / "requirements.lock", "-w", self.root / "srv/wheels", *wanted)
        self._inside("python3", "-m", "venv", "/opt/swarm")
        self._pip_install(f"swarm-daemon{_EXTRAS}", "hatchling", *_TEST_LIBRARIES)
        next(self.root.glob("srv/wheels/swarm_daemon-*")).unlink()

    def _install_release(self):
        (source := self.root / "srv/released").mkdir(exist_ok=True)
        execute("git", "-C", ROOT, "archive", "-o", source / "source.tar", RELEASE)
        execute("tar", "-xf", "source.tar", cwd=source)
        self._install(source)
        execute("cp", "-a", self.root / "opt/swarm", self.root / "opt/released")

    def _install(self, source):
        self._pip_install("--no-deps", "--no-build-isolation", "--force-reinstall", f"/{source.relative_to(self.root)}")

    def _pip_install(self, *words):
        self._inside("/opt/swarm/bin/pip", "install", "--no-index", "--find-links=/srv/wheels", *words)

    def _inside(self, *command):
        execute("chroot", self.root, *command, env={"PATH": "/usr/sbin:/usr/bin", "LANG": "C.UTF-8"})
