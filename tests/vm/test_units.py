"""The system unit and the user unit, under a live systemd."""

import re
import threading

import pytest

from tests.support.model import call, say
from tests.support.tools import in_background
from tests.support.waiting import eventually
from tests.vm.guest import PATIENCE
from tests.vm.manual import block
from tests.vm.service import KEY, WAIT, SystemService, UserService, shell

PAY = shell(f"touch begun; {WAIT}; echo paid | tee -a ledger; exit 7")
PAID = ["Error: paid\n[exit status 7]"]


class EitherUnit:
    @pytest.fixture(scope="class")
    def installed(self, guest):
        service = self.kind(guest)
        try:
            service.install()
            yield service
        finally:
            service.remove()

    @pytest.fixture
    def service(self, installed):
        installed.in_workspace("rm -f ./*")
        installed.systemctl("start swarm")
        yield installed
        print(installed.journal("-n 60"))

    def test_the_manuals_steps_give_a_service_with_a_key_a_shell_and_a_sandbox(self, service):
        assert service.run(shell("grep -E 'NoNewPrivs|Seccomp:' /proc/self/status")) == [
            "NoNewPrivs:\t1\nSeccomp:\t2\n[exit status 0]"
        ]
        assert service.model.requests[-1].headers["Authorization"] == f"Bearer {KEY}"
        turns = in_background("sleep 300"), shell("ls /sys /run 2>/dev/null; echo boxed")
        started, boxed = service.run(*turns, options="--agent boxed")
        assert "is running in the background" in started and boxed == "boxed\n[exit status 0]"
        assert re.search(r"\d+ running", service.show("StatusText"))
        assert "Ready." in service.journal("-p info") and "Ready." not in service.journal("-p warning")

    def test_a_reload_applies_a_sound_file_refuses_another_and_drops_no_run(self, service):
        pid, paying = service.show("MainPID"), service.submit(PAY)
        service.until_written("begun")
        service.configure(agents={"main": {"instructions": "Mind the shop."}})
        service.systemctl("reload swarm")
        service.configure(limits={"drain_seconds": "soon"})
        service.systemctl("reload swarm", code=1)
        service.configure()
        service.in_workspace("touch go")
        assert service.told(paying) == PAID
        service.run()
        assert "Mind the shop." in service.model.requests[-1].system
        assert service.show("MainPID") == pid and "limits.drain_seconds" in service.journal("-p warning")

    def test_after_a_kill_a_command_may_end_and_the_rest_is_stopped(self, service):
        service.run(in_background("echo serving; sleep 300"), options="--session kill")
        paying, stuck = service.submit(PAY), service.submit(shell("echo so far; touch stuck; sleep 300"))
        service.until_written("begun", "stuck")
        service.in_workspace(f"kill -KILL {service.show('MainPID')}; sleep 3; touch go")
        service.until("SubState", "auto-restart")
        assert service.show("Result") != "success" and "killed by SIGKILL" in service.journal()
        service.sh("! pgrep -fx 'sleep 300'")
        service.until("SubState", "running")
        assert service.told(paying) == PAID and service.in_workspace("cat ledger") == "paid"
        (told,) = service.told(stuck)
        assert told.startswith("Outcome unknown") and "so far" in told
        assert "was stopped" in service.run(call("process"), options="--session kill")[-1]

    def test_the_watchdog_restarts_a_daemon_that_hangs_and_no_other(self, service):
        pid, paying = service.show("MainPID"), service.submit(PAY)
        service.until_written("begun")
        fed = service.show("WatchdogTimestampMonotonic")
        service.until("WatchdogTimestampMonotonic", f"(?!{fed}$).*")
        service.sh(f"kill -STOP {pid}")
        service.until("Result", "watchdog")
        service.in_workspace("sleep 3; touch go")
        service.until("SubState", "running")
        assert service.show("MainPID") != pid and service.told(paying) == PAID

    def test_a_stop_lets_a_command_end_and_leaves_nothing_running(self, service):
        service.run(in_background("sleep 300"), options="--session stop")
        paying = service.submit(PAY)
        service.until_written("begun")
        service.systemctl("stop --no-block swarm")
        service.until("StatusText", "Letting steps in flight end")
        service.in_workspace("touch go")
        service.until("ActiveState", "inactive")
        service.sh("! pgrep -fx 'sleep 300'")
        service.systemctl("start swarm")
        assert service.told(paying) == PAID

    def test_it_starts_at_boot_with_nobody_logged_in_and_its_runs_go_on(self, service):
        answer = threading.Event()
        id = service.submit(shell("echo paid >> ledger"), shell("cat ledger; touch resumed").after(answer))
        eventually(lambda: len(service.model.asked(id)) == 2, PATIENCE)
        service.guest.reboot()
        answer.set()
        service.until_written("resumed")
        assert service.told(id)[-1] == "paid\n[exit status 0]"

    def test_an_agent_works_in_a_container_which_stops_with_the_service(self, service, images):
        images.add(service.engine, "debian:stable-slim", service.user)
        service.allow_containers()
        service.systemctl("restart swarm")
        turns = shell("id -u; touch made"), in_background("sleep 300")
        own, started = service.run(*turns, options="--agent contained --session containers")
        assert own == f"{service.in_workspace('stat -c %u made')}\n[exit status 0]" and "is running" in started
        service.guest.until("pgrep -fx 'sleep 300'")
        service.systemctl("stop swarm")
        service.sh("! pgrep -fx 'sleep 300'")

    def test_the_example_unit_starts_and_is_not_restarted_on_an_error_that_would_recur(self, service):
        service.systemctl("stop swarm")
        service.sh(f"cp {service.example} {service.unit}; mkdir -p ~/.local/bin")
        service.sh("ln -sf /opt/swarm/bin/swarm ~/.local/bin/")
        service.systemctl("daemon-reload")
        service.configure(limits={"drain_seconds": "soon"})
        service.systemctl("start swarm", code=1)
        assert (service.show("ActiveState"), service.show("ExecMainStatus")) == ("failed", "2")
        service.configure()
        key = f"$(dirname {service.config})/credentials/MODEL_KEY"
        service.sh(f"mv {key} {key}.away")
        service.systemctl("start swarm", code=1)
        assert (service.show("ActiveState"), service.show("ExecMainStatus")) == ("failed", "243")
        service.sh(f"mv {key}.away {key}")
        service.systemctl("start swarm")
        assert service.run(shell("echo up")) == ["up\n[exit status 0]"]


class TestSystemUnit(EitherUnit):
    kind = SystemService

    def test_a_member_of_the_group_gives_tasks_and_they_see_no_more_than_the_manual_says(self, service):
        guest = service.guest
        guest.sh("test ! -x /run/swarm", "alice")
        guest.sh(block("service.md", "Access for a group").removeprefix("sudo "))
        guest.log_out("alice")
        writable = 'for each in /etc /opt/swarm /tmp /var/lib/swarm; do [ -w $each ] && echo "$each"; done'
        service.model.on("look around", shell(f"id -un; ls /home; {writable}"), lambda request: say(request.last))
        assert guest.sh("swarm run 'look around'", "alice") == "swarm\n/tmp\n/var/lib/swarm\n[exit status 0]"
        service.systemctl("stop swarm")
        guest.sh("! swarm submit 'while it is down' && test ! -e ~/.local/state/swarm", "alice")


class TestUserUnit(EitherUnit):
    kind = UserService
