"""A guest under QEMU, reached over SSH on loopback. It can connect to nothing but the tests' model."""

import shlex
import subprocess
import time
from contextlib import contextmanager

from yarl import URL

from tests.support.waiting import free_port

MODEL_URL = "http://10.0.2.15:8000/v1"  # the guest's own address, which its containers reach too
PATIENCE = 1800  # seconds, as emulation on a busy host is slow

# The guest's clock counts instructions, so no time limit in it depends on how fast the host is.
_MACHINE = "-accel tcg -icount shift=0 -cpu Nehalem -smp 1 -m 3072 -nodefaults -display none -device virtio-rng-pci"
_KERNEL = "root=/dev/vda rw console=ttyS0 quiet mitigations=off norandmaps"


@contextmanager
def booted(disk, folder, model):
    disk.write(folder)
    port = free_port()
    qemu = subprocess.Popen(
        [
            *("qemu-system-x86_64", *_MACHINE.split(), "-serial", "file:console.log"),
            *("-kernel", disk.kernel, "-initrd", disk.initrd, "-append", _KERNEL),
            *("-drive", "file=disk.img,format=raw,if=virtio,cache=unsafe"),
            *("-nic", f"user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22"),
        ],
        cwd=folder,
        stdin=subprocess.DEVNULL,
    )
    try:
        guest = Guest(folder, port, model)
        guest.connect()
        yield guest
    finally:
        qemu.kill()
        qemu.wait()
        (folder / "disk.img").unlink()


class Guest:
    def __init__(self, folder, port, model):
        self.folder, self.port, self.model = folder, port, model

    def sh(self, script, user="root", input="", code=0):
        """Run a script until its first failure, check its exit code, and give its output."""
        done = self._ssh(user, f"PATH=/opt/swarm/bin:$PATH sh -ec {shlex.quote(script)}", input=input)
        assert done.returncode == code, f"{script}\nexit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done.stdout.strip()

    def until(self, condition, user="root"):
        self.sh(f"timeout 300 sh -c {shlex.quote(f'until {condition}; do sleep 0.5; done')}", user)

    def write(self, path, text, user="root"):
        self.sh(f'mkdir -p "$(dirname {path})"; cat > {path}', user, input=text)

    def connect(self, left_boot=""):
        """Wait until it is up, in a boot other than the one given, and lead the model's port into it."""
        deadline = time.monotonic() + PATIENCE
        while self._boot_id() in ("", left_boot):
            assert time.monotonic() < deadline, (self.folder / "console.log").read_text(errors="replace")
            time.sleep(2)
        forward = f"{URL(MODEL_URL).authority}:{URL(self.model.url).authority}"
        self._ssh("root", "-O", "forward", "-R", forward).check_returncode()

    def reboot(self):
        left_boot = self._boot_id()
        self._ssh("root", "systemctl reboot")
        self.connect(left_boot)

    def log_out(self, user):
        """A user's scripts share one login, until this."""
        self._ssh(user, "-O", "exit")

    def _boot_id(self):
        return self._ssh("root", "cat /proc/sys/kernel/random/boot_id").stdout

    def _ssh(self, user, *words, input=""):
        options = ["BatchMode=yes", "IdentitiesOnly=yes", "HostKeyAlias=guest", "UserKnownHostsFile=known_hosts"]
        options += ["ConnectTimeout=60", "ControlMaster=auto", "ControlPersist=yes", "ControlPath=login-%r"]
        command = ["ssh", "-F", "none", "-i", "key", "-p", str(self.port), *(f"-o{each}" for each in options)]
        command += [f"{user}@127.0.0.1", *words]
        return subprocess.run(command, cwd=self.folder, input=input, capture_output=True, text=True, timeout=PATIENCE)
