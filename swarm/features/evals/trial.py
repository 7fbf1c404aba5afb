"""One run of one case, in a fresh state folder and workspace."""

import asyncio
import hashlib
import math
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from swarm.agent.run import Run
from swarm.config.root import Config
from swarm.core.errors import Conflict, SwarmError
from swarm.core.task import Origin, Result, Task
from swarm.core.text import Json
from swarm.core.waits import ASLEEP, Wait
from swarm.daemon import logs
from swarm.daemon.node import Node
from swarm.features.evals import checks
from swarm.features.evals.cases import Case, Suite
from swarm.features.evals.checks import Observed
from swarm.features.evals.judge import judge
from swarm.features.evals.recording import StandIns, calls_of
from swarm.models.registry import with_default_model
from swarm.runtime.scratch import Scratch
from swarm.store import waiting

_POLL_SECONDS = 0.1
_ON_THE_CLOCK = {*ASLEEP, Wait.NOT_BEFORE, Wait.CHILD, Wait.STEPS, Wait.SESSION, Wait.SIBLINGS}
_ALL_RUNS = 1_000_000


@dataclass(frozen=True, slots=True)
class Variant:
    """What the cases are run against."""

    name: str
    config: Path | None
    model: str | None = None  # in place of every agent's own


@dataclass(slots=True)
class Trial:
    """As the JSON report has it."""

    case: str
    variant: str
    attempt: int
    passed: bool = False
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    status: str | None = None
    output: str | None = None
    calls: list[dict[str, object]] = field(default_factory=list)
    iterations: int = 0
    tokens: int = 0
    cost: float | None = None
    seconds: float = 0.0


class TrialWorker(Scratch):
    def __init__(self, variant: Variant, stand_ins: StandIns | None = None) -> None:
        super().__init__(variant.config or {})
        self._model, self._stand_ins = variant.model, stand_ins
        self.parameters: dict[str, Json] = {}  # by tool. Those of an MCP server's are known only once a run has them

    def _read_config(self) -> Config:
        config = with_default_model(super()._read_config(), allow_local=False)
        agents = {}
        for name, agent in config.agents.items():
            verify = agent.verify.model_copy(update={"command": None}) if self._stand_ins else agent.verify
            agents[name] = agent.model_copy(update={"model": self._model or agent.model, "verify": verify})
        return config.model_copy(update={"agents": agents})

    async def _wire(self, node: Node) -> None:
        await super()._wire(node)
        node.harness.hooks.restrict_tools.append(self._note_parameters)
        if self._stand_ins:
            node.harness.hooks.restrict_tools.append(self._stand_ins.replace_tools)

    def _note_parameters(self, run: Run) -> None:
        self.parameters |= {name: tool.parameters for name, tool in run.tools.items() if "__" in name}


async def run_trial(suite: Suite, case: Case, variant: Variant, attempt: int, judged_by: Config) -> Trial:
    trial, began = Trial(case.name, variant.name, attempt), time.monotonic()
    stand_ins = None if case.recorded is None else StandIns(case.recorded)
    try:
        async with TrialWorker(variant, stand_ins) as worker:
            seen = await _Player(suite, case, worker, trial).play()
        trial.seconds = time.monotonic() - began
        _take_figures(trial, seen)
        trial.failures += checks.failures(case.expect, seen)
        for check in case.expect.no_calls:
            if problem := checks.unknown_argument(check, worker.parameters.get(check.tool, {})):
                trial.failures.append(f"no_calls: {problem}")
        if case.expect.judge and not trial.failures:
            trial.failures += await judge(judged_by, suite, case, seen)
    except (SwarmError, OSError) as error:
        trial.failures.append(f"it could not run: {error}")
    trial.failures = list(map(logs.masked, trial.failures))
    trial.notes += stand_ins.notes if stand_ins else ()
    trial.passed = not trial.failures
    return trial


def _take_figures(trial: Trial, seen: Observed) -> None:
    trial.status, trial.output = seen.result.status, seen.result.output
    trial.iterations, trial.tokens, trial.cost = seen.iterations, seen.tokens, seen.cost
    for call in seen.calls:
        result = call.result.text if call.result else None
        trial.calls.append({"tool": call.tool, "arguments": call.arguments, "result": result, "fault": call.fault})


class _Player:
    """Plays the world around the agent: it gives the tasks, approves, answers, signals, and lets time pass."""

    def __init__(self, suite: Suite, case: Case, worker: Scratch, trial: Trial) -> None:
        self._suite, self._case, self._worker, self._trial = suite, case, worker, trial
        self._agent = case.agent or suite.agent
        self._answers, self._signals = list(case.answers), dict(case.signals)
        self._memory = worker.home.path / "memory"

    async def play(self) -> Observed:
        worker, case = self._worker, self._case
        workspace = worker.workspace(self._agent, case.task[0].user if case.task else None)
        await asyncio.to_thread(self._furnish, workspace)
        before = await asyncio.to_thread(_digests, workspace)
        result = await self._give_tasks()
        self._trial.failures += [f"signals: no wait took {name!r}" for name in self._signals]
        after, runs = await asyncio.to_thread(_digests, workspace), await worker.runs(_ALL_RUNS)
        return Observed(
            result,
            runs,
            await worker.node.store.read(calls_of, [run.id for run in runs]),
            {name: (workspace / name).read_bytes() if name in after else None for name in case.expect.files},
            sorted(name for name in before | after if before.get(name) != after.get(name)),
            "\n".join(path.read_text(errors="replace") for path in sorted(self._memory.rglob("*.md"))),
        )

    def _furnish(self, workspace: Path) -> None:
        if self._suite.workspace:
            shutil.copytree(self._suite.workspace, workspace, dirs_exist_ok=True)
        texts = {workspace / name: text for name, text in self._case.files.items()}
        texts |= {self._memory / "shared/MEMORY.md": self._case.memory} if self._case.memory else {}
        for path, text in texts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())

    async def _give_tasks(self) -> Result:
        """They are the turns of one session, which goes on while they complete."""
        deadline = asyncio.get_running_loop().time() + self._suite.timeout
        if self._case.schedule:
            return await self._finish(
                (await self._worker.call("schedule.run", name=self._case.schedule))["id"], deadline
            )
        for task in self._case.task:
            id = await self._submit(task.model_copy(update={"session": task.session or "eval"}))
            if (result := await self._finish(id, deadline)).status != "completed":
                break
        return result

    async def _submit(self, task: Task) -> str:
        node, origin = self._worker.node, Origin("cli", attended=self._case.chat)
        return await node.store.write(node.intake.admit, self._agent, task, origin)

    async def _finish(self, id: str, deadline: float) -> Result:
        worker = self._worker
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                while True:
                    await worker.settle()
                    if (result := await worker.show(id)).final:
                        self._signals |= {name: self._case.signals[name] for name in result.unread_signals}
                        return result
                    await self._end_waits(id)
        self._trial.failures.append(f"timeout: it had not ended after {self._suite.timeout:g} s")
        return await worker.cancel(id)

    async def _end_waits(self, id: str) -> None:
        worker = self._worker
        if requests := await worker.call("approvals.list"):
            with suppress(Conflict):  # it expired meanwhile
                await self._settle_request(requests[0])
            return
        reasons = {each["reason"] for each in await worker.node.store.read(waiting.summary)}
        if Wait.SIGNAL in reasons and self._signals:
            for name, data in list(self._signals.items()):
                with suppress(Conflict):  # an earlier one let the run end
                    await worker.signal(id, name, data)
                    del self._signals[name]
        elif not (
            reasons <= _ON_THE_CLOCK and not worker.node.supervisor.live and await worker.skip_to_timer(math.inf)
        ):
            await asyncio.sleep(_POLL_SECONDS)

    async def _settle_request(self, request: dict[str, str]) -> None:
        case, call = self._case, self._worker.call
        if request["kind"] == "question" and self._answers:
            await call("approvals.answer", id=request["id"], text=self._answers.pop(0))
        elif request["kind"] == "call" and (request["tool"] in case.approve or case.recorded is not None):
            await call("approvals.approve", id=request["id"])
        else:
            key = "answers" if request["kind"] == "question" else "approve"
            self._trial.notes.append(f"{request['tool']} was denied, as the case's `{key}` has nothing for it")
            await call("approvals.deny", id=request["id"])


def _digests(folder: Path) -> dict[str, bytes]:
    found = {}
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            found[str(path.relative_to(folder))] = hashlib.file_digest(file, "sha256").digest()
    return found
