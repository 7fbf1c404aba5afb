import pytest

from swarm.config.load import load_config
from swarm.core.errors import ConfigError
from tests.support.model import call
from tests.support.tools import SHELL, results, script, sleepers
from tests.support.waiting import eventually


def test_the_shell_is_off_unless_the_agent_lists_it(site):
    site.start()
    (told,) = results(site, call("shell", command="touch ran"))
    assert "no tool named 'shell'" in told and not (site.workspace / "ran").exists()


def test_a_command_is_the_kernels_first_choice_when_memory_runs_out(site):
    site.configure(SHELL)
    site.start()
    assert results(site, call("shell", command="cat /proc/self/oom_score_adj")) == ["1000\n[exit status 0]"]


def test_a_command_that_cannot_be_started_is_an_error_to_act_on(site):
    site.configure(SHELL)
    site.start()
    long, null = results(site, call("shell", command="#" * 200_000), call("shell", command="echo \0"))
    assert "Use a script file" in long and "NUL" in null


def test_a_command_is_stopped_even_if_its_keeper_is_killed(site):
    site.configure(SHELL)
    site.start()
    id = site.submit(prompt := script(site, call("shell", command="echo so far; setsid sleep 300 & wait")))
    (sleeper,) = eventually(lambda: sleepers(site.workspace))
    eventually(lambda: next(site.home.spool.glob("*/*/output")).read_text())
    sleeper.parent().parent().kill()
    site.wait(id)
    told = site.model.asked(prompt)[-1].last
    assert told.startswith("Outcome unknown") and "so far" in told and not sleepers(site.workspace)


@pytest.mark.parametrize(
    ("backend", "expected"),
    [
        ("sandbx", "Did you mean 'sandbox'"),
        ("ssh", "needs a host"),
        ({"network": False}, "backend.network: has no effect on the local back end"),
        ({"kind": "docker", "image": "--privileged"}, "backend.image"),
    ],
)
def test_a_mistaken_back_end_is_refused_with_its_place(site, backend, expected):
    site.configure({"backend": backend})
    with pytest.raises(ConfigError, match=r"agents\.yaml:\d+: agents\.main\.backend") as refusal:
        load_config(site.config)
    assert expected in str(refusal.value)
