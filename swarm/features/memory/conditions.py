"""Conditions that can be combined. SQL and FTS5's queries spell `AND` and `OR` alike."""

from collections.abc import Sequence
from typing import NamedTuple


class Condition(NamedTuple):
    sql: str
    values: tuple[object, ...] = ()


def all_of(conditions: Sequence[Condition]) -> Condition:
    return _joined(" AND ", conditions) if conditions else Condition("TRUE")


def any_of(conditions: Sequence[Condition]) -> Condition:
    return _joined(" OR ", conditions)


def _joined(operator: str, conditions: Sequence[Condition]) -> Condition:
    values = tuple(value for each in conditions for value in each.values)
    return Condition(f"({operator.join(each.sql for each in conditions)})", values)
