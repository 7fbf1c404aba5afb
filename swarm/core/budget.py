"""The hard caps, and the decision whether one more model call fits under them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

SMALLEST_REPLY = 256  # a call with less room than this for its output is not worth making

Scope = Literal["run", "tree", "day", "month"]
Measure = Literal["iterations", "tokens", "cost"]


@dataclass(frozen=True, slots=True)
class Cap:
    name: str  # its key in the configuration
    scope: Scope
    measure: Measure
    limit: float
    user: tuple[str, ...] = ()  # the names of the one user whose runs count, the present one first
    alert_at: float | None = None  # a share of the limit

    @property
    def renews(self) -> bool:
        return self.scope in ("day", "month")

    @property
    def is_agent_wide(self) -> bool:
        return self.renews and not self.user


@dataclass(frozen=True, slots=True)
class Wanted:
    """The most that a model call may use. Prices are per token."""

    input: int
    output: int
    input_price: float = 0.0
    output_price: float = 0.0
    iteration: bool = True

    def cost(self, output: int) -> float:
        return self.input * self.input_price + output * self.output_price


@dataclass(frozen=True, slots=True)
class Granted:
    output: int  # the output limit to send, lowered if a cap is near


@dataclass(frozen=True, slots=True)
class Reached:
    cap: Cap


@dataclass(frozen=True, slots=True)
class Contended:
    """The call fits only once other runs release what they have reserved."""

    cap: Cap


Verdict = Granted | Reached | Contended
Account = tuple[Cap, float, float]  # a cap, what is spent under it, and what others have reserved


def check_budget(wanted: Wanted, accounts: Sequence[Account]) -> Verdict:
    output = wanted.output
    for cap, spent, _ in accounts:
        output = min(output, _room(wanted, cap.measure, cap.limit - spent))
        if output < min(SMALLEST_REPLY, wanted.output):
            return Reached(cap)
    for cap, spent, reserved in accounts:
        if _room(wanted, cap.measure, cap.limit - spent - reserved) < output:
            return Contended(cap)
    return Granted(output)


def calls_that_fit(wanted: Wanted, accounts: Sequence[Account], most: int) -> tuple[int, Verdict]:
    """How many such calls could hold reservations at once, up to `most`, and the verdict on the first."""
    if not isinstance(verdict := check_budget(wanted, accounts), Granted):
        return 0, verdict
    sizes = {"iterations": 0, "tokens": wanted.input + verdict.output, "cost": wanted.cost(verdict.output)}
    rooms = [(cap.limit - spent - held) // size for cap, spent, held in accounts if (size := sizes[cap.measure])]
    return max(1, int(min([most, *rooms]))), verdict


def _room(wanted: Wanted, measure: Measure, left: float) -> int:
    """How many output tokens fit into what is left."""
    match measure:
        case "iterations":
            return wanted.output if left >= wanted.iteration else 0
        case "tokens":
            return int(left) - wanted.input
        case "cost":
            left -= wanted.cost(0)
            if wanted.output_price:
                return int(left / wanted.output_price)
            return wanted.output if left >= 0 else 0
