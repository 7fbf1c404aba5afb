"""What came, what did not and why, and what to do next."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from pydantic import ValidationError

from swarm.config.document import Document
from swarm.config.load import explain
from swarm.core.errors import DECODING_ERRORS, SwarmError
from swarm.core.text import Masker, excerpt, valid

Result = Literal["imported", "already there", "proposed", "left out"]
"""What is `proposed` is in a file beside the one that was there before."""


class Row(NamedTuple):
    item: str
    result: Result
    detail: str


class Report:
    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.steps: list[str] = []
        self.mask = Masker()

    def add(self, item: str, result: Result, detail: str = "") -> None:
        row = Row(excerpt(self.mask(valid(item)), 60), result, excerpt(self.mask(valid(detail)), 1000))
        if row not in self.rows:
            self.rows.append(row)

    def came(self, item: str, detail: str = "") -> None:
        self.add(item, "imported", detail)

    def left_out(self, item: str, why: str) -> None:
        self.add(item, "left out", why)

    def restate(self, result: Result) -> None:
        """Correct what has been called imported so far."""
        self.rows = [row._replace(result=result) if row.result == "imported" else row for row in self.rows]

    def next(self, step: str) -> None:
        if (step := self.mask(valid(step))) not in self.steps:
            self.steps.append(step)

    @contextmanager
    def part(self, item: str) -> Iterator[None]:
        """An error in this block leaves this item out, and the import goes on."""
        try:
            yield
        except ValidationError as error:
            self.left_out(item, str(explain(Document(None), error)).replace("configuration: ", ""))
        except OSError as error:
            self.left_out(item, f"{error.filename}: {error.strerror}")
        except SwarmError as error:
            self.left_out(item, str(error))
        except (*DECODING_ERRORS, OverflowError, RecursionError, sqlite3.Error) as error:
            self.left_out(item, f"it cannot be read: {error}")
