"""`when`: conditions on the fields of JSON, for a graph's edges, a trigger's messages and an eval's checks."""

import math
import operator
from typing import Any

_COMPARISONS = {"above": operator.gt, "below": operator.lt, "at_least": operator.ge, "at_most": operator.le}


def satisfies(value: Any, wanted: Any) -> bool:
    """`wanted` is a value, bounds on a number such as `{above: 60}`, or a list of these of which one must fit."""
    return any(_fits(value, each) for each in (wanted if isinstance(wanted, list) else [wanted]))


def _fits(value: Any, wanted: Any) -> bool:
    if _is_number(value) and isinstance(wanted, dict) and wanted:
        return all(
            name in _COMPARISONS and _is_number(bound) and _COMPARISONS[name](value, bound)
            for name, bound in wanted.items()
        )
    return bool(value == wanted) and isinstance(value, bool) == isinstance(wanted, bool)


def wrong_kind(value: Any, wanted: Any) -> str | None:
    """What kind of value is wanted, if this one cannot be compared with it, as "500" with a number. Null can be."""
    choices = wanted if isinstance(wanted, list) else [wanted]
    kinds = {"a number" if isinstance(each, dict) else _kind(each) for each in choices if each is not None}
    return " or ".join(sorted(kinds)) if kinds and value is not None and _kind(value) not in kinds else None


def _kind(value: Any) -> str:
    if isinstance(value, float) and math.isnan(value):
        return "NaN"
    names = {bool: "true or false", int: "a number", float: "a number", str: "text", list: "a list"}
    return names.get(type(value), "an object")


def check_bounds(conditions: dict[str, Any]) -> dict[str, Any]:
    """Raise `ValueError` for a mapping that is no bounds on a number: misspelt, it would never fit, in silence."""
    for path, wanted in conditions.items():
        for each in wanted if isinstance(wanted, list) else [wanted]:
            if isinstance(each, dict) and not (each and all(n in _COMPARISONS and _is_number(each[n]) for n in each)):
                raise ValueError(
                    f"{path} takes a value, a list of values, or numbers under {', '.join(_COMPARISONS)}. "
                    f"Write a field inside it as {path}.NAME"
                )
    return conditions


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
