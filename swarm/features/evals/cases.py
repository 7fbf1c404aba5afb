"""The file of cases."""

import re
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, ValidationError, model_validator

from swarm.config.base import Folded, InvalidValue, Location, Positive, Seconds, Section
from swarm.config.document import Document, read_document
from swarm.config.load import explain
from swarm.core.conditions import check_bounds
from swarm.core.entries import Ending, Fault
from swarm.core.errors import Refused
from swarm.core.task import Task, make_task


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return text


def _inside(path: str) -> str:
    if (parsed := PurePosixPath(path)).is_absolute() or ".." in parsed.parts or not parsed.parts or "\0" in path:
        raise ValueError("must be a path inside the workspace")
    return str(parsed)


def _task(given: Any) -> Task:
    try:
        return make_task(given if isinstance(given, dict) else {"prompt": given})
    except Refused as error:
        raise ValueError(str(error)) from None


def _bounds(given: Any) -> Any:
    bounds = {"at_most": given} if type(given) in (int, float) else given
    if not isinstance(bounds, dict):
        raise ValueError("must be the most that is allowed, or bounds such as {at_least: 1}")
    return check_bounds({"it": bounds})["it"]


def _short_for(key: str) -> BeforeValidator:
    return BeforeValidator(lambda value: value if isinstance(value, dict | None) else {key: value})


Many = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
Words = Annotated[str, Field(min_length=1)]
Pattern = Annotated[Words, AfterValidator(_pattern)]
FileName = Annotated[str, AfterValidator(_inside)]
Conditions = Annotated[dict[str, Any], AfterValidator(check_bounds)]
Bounds = Annotated[dict[str, float], BeforeValidator(_bounds)]


class TextCheck(Section):
    contains: Annotated[list[Words], Many] = Field(default_factory=list)
    lacks: Annotated[list[Words], Many] = Field(default_factory=list)
    matches: Annotated[list[Pattern], Many] = Field(default_factory=list)
    not_matches: Annotated[list[Pattern], Many] = Field(default_factory=list)
    equals: str | None = None


class FileCheck(TextCheck):
    exists: bool = True


class CallCheck(Section):
    tool: Words
    arguments: Conditions = Field(default_factory=dict)


Text = Annotated[TextCheck, _short_for("contains")]
File = Annotated[
    FileCheck,
    _short_for("contains"),
    BeforeValidator(lambda value: {"exists": value} if isinstance(value, bool) else value),
]
Calls = Annotated[list[Annotated[CallCheck, _short_for("tool")]], Many]


class Expect(Section):
    status: Annotated[Ending, Folded] = "completed"
    output: Text = Field(default_factory=TextCheck)
    data: Conditions = Field(default_factory=dict)
    calls: Calls = Field(default_factory=list)
    no_calls: Calls = Field(default_factory=list)
    files: dict[FileName, File] = Field(default_factory=dict)
    changes: Annotated[list[FileName], Many] | None = None
    memory: Text = Field(default_factory=TextCheck)
    cost: Bounds | None = None
    tokens: Bounds | None = None
    iterations: Bounds | None = None
    children: Bounds | None = None
    judge: Words | None = None


class RecordedCall(Section):
    tool: Words
    arguments: dict[str, Any] = Field(default_factory=dict)
    result: str = ""
    fault: Fault | None = None
    data: dict[str, Any] | None = None  # of a plan's or graph's step


class Case(Section):
    name: Words
    agent: str | None = None
    task: Annotated[list[Annotated[Task, BeforeValidator(_task)]], Many] = Field(default_factory=list)
    schedule: str | None = None
    chat: bool = False
    files: dict[FileName, str] = Field(default_factory=dict)
    memory: str = ""
    approve: Annotated[list[Words], Many] = Field(default_factory=list)
    answers: Annotated[list[Words], Many] = Field(default_factory=list)
    signals: dict[str, Any] = Field(default_factory=dict)
    recorded: list[RecordedCall] | None = None
    expect: Expect = Field(default_factory=Expect)

    @model_validator(mode="after")
    def _has_one_start(self) -> Self:
        if bool(self.task) == bool(self.schedule):
            raise ValueError("needs either a `task` or a `schedule`")
        return self


class Suite(Section):
    config: Location | None = None
    agent: str | None = None
    workspace: Location | None = None
    judge: str | None = None
    repeat: Annotated[Positive, Field(le=1000)] = 1
    concurrent: Annotated[Positive, Field(le=64)] = 4
    timeout: Seconds = 600
    cases: list[Case] = Field(min_length=1)

    _document: Document = PrivateAttr()

    @property
    def document(self) -> Document:
        return self._document

    def model_post_init(self, context: Any) -> None:
        self._document = context["document"]

    @model_validator(mode="after")
    def _check(self) -> Self:
        names = set()
        for index, case in enumerate(self.cases):
            if case.name in names:
                raise InvalidValue(("cases", index, "name"), f"another case is also named {case.name!r}")
            names.add(case.name)
        if self.workspace and not self.workspace.is_dir():
            raise InvalidValue(("workspace",), f"there is no folder {self.workspace}")
        if self.config and not self.config.is_file():
            raise InvalidValue(("config",), f"there is no file {self.config}")
        return self


def read_suite(path: Path) -> Suite:
    """Its texts are as they were written: `${NAME}` stands for nothing here."""
    document = read_document(path)
    try:
        return Suite.model_validate(document.data, context={"document": document, "folder": path.parent})
    except ValidationError as error:
        raise explain(document, error) from None
