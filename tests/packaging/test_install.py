"""swarm as people get it: from a wheel, from a git URL, and through `make run`."""

import os
import shutil
import subprocess
import sys
import sysconfig
from importlib.util import find_spec

import pytest

from tests.support.model import call, say
from tests.support.site import ROOT
from tests.support.waiting import program

pytestmark = pytest.mark.slow

# Without hatchling at hand, pip fetches it for each build.
PIP_OPTIONS = ["-q", "--no-deps", *(["--no-build-isolation"] if find_spec("hatchling") else [])]


def execute(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture
def checkout(tmp_path):
    copy = tmp_path / "checkout"
    for folder in ("swarm", "examples"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "requirements.lock", "README.md", "Makefile", "agents.yaml", ".gitignore"):
        shutil.copy(ROOT / file, copy)
    return copy


def as_wheel(checkout):
    execute(sys.executable, "-m", "pip", "wheel", *PIP_OPTIONS, "-w", checkout.parent, checkout)
    [wheel] = checkout.parent.glob("swarm_daemon-*.whl")
    return wheel


def as_git_url(checkout):
    git = [program("git"), "-C", checkout, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    for words in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        execute(*git, *words, env=environment)
    return f"git+{checkout.as_uri()}"


@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_an_installed_copy_runs_a_task_outside_the_checkout(site, model, checkout, package):
    target = site.folder / "installed"
    execute(sys.executable, "-m", "pip", "install", *PIP_OPTIONS, "--no-compile", "--target", target, package(checkout))
    shutil.rmtree(checkout)
    assert (target / "swarm/features/http/dashboard/static/pages/runs.js").is_file()
    (site.workspace / "order.txt").write_text("It ships Friday.")
    model.on("order", call("read_file", path="order.txt"), lambda request: say(request.results[0]))
    # -S skips the .pth file of an editable install, through which the checkout could make up for a missing file.
    environment = site.env | {"PYTHONPATH": f"{target}{os.pathsep}{sysconfig.get_path('purelib')}"}
    done = execute(sys.executable, "-S", target / "bin/swarm", "run", "My order?", cwd=site.folder, env=environment)
    assert done.stdout == "It ships Friday.\n"


@pytest.fixture
def make_run(site, checkout):
    """`make run`, in a virtual environment that is already set up. Its `python` only prints what it is asked to do."""
    (bin := checkout / ".venv/bin").mkdir(parents=True)
    hide_extra = "import sys; sys.modules['mistralrs'] = None; from swarm.cli.main import main; main()"
    scripts = {"swarm": f'exec "{sys.executable}" -c "{hide_extra}" "$@"', "python": 'echo "$@" >&2', "pip": ""}
    for name, script in scripts.items():
        (bin / name).write_text(f"#!/bin/sh\n{script}\n")
        (bin / name).chmod(0o755)
    environment = {name: value for name, value in site.env.items() if not name.startswith(("MAKE", "VENV"))}

    def make_run(*words, **variables):
        command = [program("make"), "run", *words]
        return subprocess.run(command, cwd=checkout, env=environment | variables, capture_output=True, text=True)

    return make_run


def test_make_run_answers_from_the_example_and_with_a_key_installs_no_local_model(model, make_run):
    model.on("4471", call("read_file", path="orders.csv"), lambda request: say(request.results[0]))
    done = make_run(OPENAI_API_KEY="sk-test", OPENAI_BASE_URL=model.url)
    assert done.returncode == 0 and "4471,Priya Raman" in done.stdout, done.stderr
    assert "→ read_file" in done.stderr and "pip install" in done.stderr and "[local]" not in done.stderr


def test_make_run_without_a_key_installs_the_local_extra(make_run):
    assert "-e .[local]" in make_run().stderr


def test_make_run_passes_any_task_on_as_typed(model, make_run):
    task = """--it's "$5" $(error no) $$HOME `id` \\n; #1 = 100% (é\nsecond line"""
    done = make_run(f"TASK={task}", OPENAI_API_KEY="sk-test", OPENAI_BASE_URL=model.url)
    assert done.returncode == 0, done.stderr
    assert model.requests[0].task == task


@pytest.mark.skipif(not os.environ.get("SWARM_TEST_REAL_MODEL"), reason="set SWARM_TEST_REAL_MODEL=1: 3.4 GB download")
@pytest.mark.timeout(3600)
def test_make_run_from_nothing_answers_with_the_real_local_model(site, checkout):
    environment = {name: value for name, value in os.environ.items() if name in site.env and name != "PYTHONPATH"}
    done = execute(program("make"), "run", "VENV=.venv", cwd=checkout, env=environment)
    print(done.stderr, done.stdout, sep="")
    assert "→ " in done.stderr and "4471,Priya Raman" in done.stderr
    assert "shipped" in done.stdout.lower()
