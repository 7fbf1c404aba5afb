"""The shop's tools. A file in the workspace stands for each of its systems."""

from swarm import Context, ToolError, WaitFor, tool

TOTALS = {4471: 59.90, 4472: 12.50}


def _total(order: int) -> float:
    if order not in TOTALS:
        raise ToolError(f"There is no order {order}.")
    return TOTALS[order]


def _write_once(context: Context, folder: str, text: str) -> None:
    """As a service does that takes an idempotency key: a second call with the same key changes nothing."""
    (context.workspace / folder).mkdir(exist_ok=True)
    (context.workspace / folder / context.key).write_text(f"{context.run_id} {text}\n")


@tool(effect="idempotent")
def send_label(context: Context, order: int) -> WaitFor:
    """Send a return label, and wait until the warehouse reports the parcel."""
    _total(order)
    _write_once(context, "labels", f"order {order}")
    return WaitFor("parcel", timeout="14d")


@tool
def refund(context: Context, order: int) -> str:
    """Pay an order's total back. The bank takes no idempotency key, so swarm never repeats this call."""
    total = _total(order)
    with (context.workspace / "refunds").open("a") as bank:
        bank.write(f"{context.run_id} {total:.2f}\n")
    return f"Refunded {total:.2f} on order {order}."


@tool(effect="idempotent")
def hand_over(context: Context) -> str:
    """Leave the ticket to a person."""
    _write_once(context, "for-people", "needs a look")
    return "Handed over."
