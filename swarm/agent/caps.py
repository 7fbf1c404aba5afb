"""Reserve budget before a model call, and price the call afterwards."""

from swarm.agent.run import Run, Stop
from swarm.config.models import Model
from swarm.core.budget import Cap, Contended, Granted, Reached, Wanted, check_budget
from swarm.core.entries import Capped, Ended, Tokens
from swarm.core.periods import renewal
from swarm.core.waits import AT_CAP, Wait
from swarm.store import ledger
from swarm.store.steps import Park, Reserve

_MILLION = 1_000_000
POLL_SECONDS = 2.0  # another run's settlement wakes a waiting run sooner


async def reserve(run: Run, model: Model, estimate: int, output: int, purpose: str) -> int | None:
    """Commit the step with a reservation, and give the output limit. `None` if inbox entries came first."""
    run.stop_if_draining()
    require_price(run, model)
    most = wanted(model, estimate, output, iteration=purpose == "turn")
    done = await run.commit(Reserve(most, run.caps, seal=purpose == "closing"))
    if done.verdict and run.has_renewing_cap:
        run.harness.demand.note(run.lease.id, run.lease.agent, most, done.verdict)
    match done.verdict:
        case Granted(output):
            return output
        case Contended(cap) if cap.user:
            raise Stop(Park(Wait.RESERVATIONS, POLL_SECONDS, holds_user=Wait.BUSY_USER))
        case Contended(cap) if cap.renews and not run.agent.graph:
            raise Stop(Park(Wait.RESERVATIONS, queued=run.is_unbegun, line=run.line_for(run.lease.origin.model)))
        case Contended():
            raise Stop(Park(Wait.RESERVATIONS, POLL_SECONDS))
        case Reached(cap):
            raise Stop(_at_cap(run, cap, most, done.at))
    return None


def require_price(run: Run, model: Model) -> None:
    """A task can bring a cost cap of its own, which no check of the configuration has seen."""
    if not model.price and (unpriced := [cap.name for cap in run.caps if cap.measure == "cost"]):
        raise Stop(Ended("failed", f"{unpriced[0]} is set, but the model {model.model} has no `price`", cause="config"))


def settle(run: Run, model: Model, used: Tokens, purpose: str) -> None:
    """Price what a call used, and close its reservation with the next commit."""
    price(model, used)
    run.settle(used, iteration=purpose == "turn")
    run.step.shares_caps = run.lease.depth > 0 or run.has_renewing_cap
    if run.has_renewing_cap and (watched := [cap for cap in run.caps if cap.alert_at]):
        run.on_commit(ledger.alert_if_near, run.lease.agent, watched)


def wanted(model: Model, estimate: int, output: int, *, iteration: bool) -> Wanted:
    if model.price is None:
        return Wanted(estimate, output, iteration=iteration)
    input_price = max(model.price.input, model.cache_write_price)
    return Wanted(estimate, output, input_price / _MILLION, model.price.output / _MILLION, iteration)


def price(model: Model, used: Tokens) -> None:
    """Fill in what a call cost, if the model's price is known."""
    if rates := model.price:
        cached = used.cached * (rates.input if rates.cached is None else rates.cached)
        written = used.cache_written * model.cache_write_price
        plain = max(0, used.input - used.cached - used.cache_written) * rates.input
        used.cost = (plain + cached + written + used.output * rates.output) / _MILLION


def exhausted(name: str, limit: float) -> Ended:
    return Ended("exhausted", f"{name} ({limit:.15g}) is used up", cause=name)


def _at_cap(run: Run, cap: Cap, most: Wanted, at: float) -> Ended | Park:
    fits_a_new_period = isinstance(check_budget(most, [(cap, 0, 0)]), Granted)
    if cap.renews and fits_a_new_period and not run.conversation.progress.iterations:
        run.record(Capped(reason := str(exhausted(cap.name, cap.limit).reason)))
        until, behind = renewal(cap.scope, at), Wait.USER_CAP if cap.user else None
        return Park(behind or AT_CAP[cap.scope], until=until, queued=True, reason=reason, holds_user=behind)
    return exhausted(cap.name, cap.limit)
