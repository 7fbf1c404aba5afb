"""The hard caps, and the decision whether one more model call fits under them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

SMALLEST_REPLY = 256  # a call with less room than this for its output is not worth making

Scope = Literal["run", "tree", "day"]
Measure = Literal["iterations", "tokens", "cost"]


@dataclass(frozen=True, slots=True)
class Cap:
    name: str  # its key in the configuration
    scope: Scope
    measure: Measure
    limit: float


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


Verdict = Granted | Reached | Contended


def check_budget(wanted: Wanted, accounts: Iterable[tuple[Cap, float, float]]) -> Verdict:
    """Decide on a call, given each cap with what is spent under it and what others have reserved."""
    output = free = wanted.output
    for cap, spent, reserved in accounts:
        output = min(output, _room(wanted, cap.measure, cap.limit - spent))
        if output < min(SMALLEST_REPLY, wanted.output):
            return Reached(cap)
        free = min(free, _room(wanted, cap.measure, cap.limit - spent - reserved))
    return Granted(output) if free >= output else Contended()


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
