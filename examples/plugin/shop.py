"""A plug-in. Its tools form the toolset `shop`, after the file's name."""

import json
from pathlib import Path
from typing import Annotated

from pydantic import Field

from swarm import Context, ToolError, tool

ORDERS = Path(__file__).with_name("orders.json")


@tool(effect="read_only", cache="5m")
def find_order(number: int) -> dict[str, object]:
    """Look up an order's state and total.

    Args:
        number: The number on the customer's receipt.
    """
    orders = json.loads(ORDERS.read_text())
    if str(number) not in orders:
        raise ToolError(f"There is no order {number}. Ask the customer to check the receipt.")
    return orders[str(number)]


@tool
def refund(context: Context, number: int, amount: Annotated[float, Field(gt=0)]) -> str:
    """Pay money back to a customer.

    Args:
        number: The order's number.
        amount: In euros.
    """
    with (context.workspace / "refunds.csv").open("a") as ledger:
        ledger.write(f"{context.key},{number},{amount:.2f}\n")
    return f"Refunded {amount:.2f} euros on order {number}."
