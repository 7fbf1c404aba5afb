import asyncio
from types import SimpleNamespace
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from swarm import ConfigError, Context, tool
from swarm.tools.registry import as_text
from swarm.tools.signature import BadArguments


@tool
def order(context: Context, title: str, size: Literal["s", "m"] = "s", copy: Annotated[int, Field(gt=0)] | None = None):
    """Order a shirt.

    Args:
        title (str): What is
            printed on it.
    """


def test_the_schema_comes_from_types_and_docstring():
    assert order.description == "Order a shirt." and order.parameters["required"] == ["title"]
    assert order.parameters["properties"] == {
        "title": {"type": "string", "description": "What is printed on it."},
        "size": {"type": "string", "enum": ["s", "m"], "default": "s"},
        "copy": {"type": "integer", "exclusiveMinimum": 0},
    }
    assert order.validate('{"title": "a", "copy": "2"}') == {"title": "a", "size": "s", "copy": 2}


@pytest.mark.parametrize(("text", "told"), [("", "required"), ("[", "JSON object"), ('{"titel": 1}', "mean 'title'")])
def test_bad_arguments_are_explained(text, told):
    with pytest.raises(BadArguments, match=told):
        order.validate(text)


def test_a_function_that_cannot_be_a_tool_is_refused():
    def untyped(a):
        """Doc."""

    def starred(*a: int):
        """Doc."""

    def odd(a: asyncio.Lock):
        """Doc."""

    def fine():
        """Doc."""

    cases = [(untyped, {}, "annotation"), (starred, {}, "named"), (odd, {}, "JSON cannot")]
    for function, options, told in [*cases, (fine, {"cache": 5}, "read_only"), (fine, {"name": "a b"}, "letters")]:
        with pytest.raises(ConfigError, match=told):
            tool(**options)(function)


def test_results_become_text():
    class Point(BaseModel):
        x: int

    assert [as_text(each) for each in (None, b"a", [Point(x=1)])] == ["Done.", "a", '[{"x":1}]']


async def test_a_cached_result_serves_one_agent_until_it_is_too_old(monkeypatch):
    numbers, clock = iter(range(9)), SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr("swarm.tools.cache.time", clock)

    @tool(effect="read_only", cache="1m")
    async def look(at: str):
        """Look."""
        return next(numbers)

    async def ask(agent, at):
        lease = SimpleNamespace(agent=agent, user=None, task=SimpleNamespace(metadata=None))
        return (await look.call(Context(SimpleNamespace(lease=lease), "call"), {"at": at})).text

    assert [await ask(*each) for each in ("ax", "ax", "ay", "bx")] == ["0", "0", "1", "2"]
    clock.monotonic = lambda: 61
    assert await ask("a", "x") == "3"


def test_a_default_may_be_written_as_a_field():
    @tool
    def repeat(
        text: str = Field(description="What to say."),
        n: int = Field(5, ge=1),
        tags: list[str] = Field(default_factory=list),  # noqa: B008
    ) -> str:
        """Repeat."""
        return text * n + "".join(tags)

    assert repeat.validate('{"text": "a"}') == {"text": "a", "n": 5, "tags": []}
    assert repeat.parameters["required"] == ["text"]
    assert repeat.parameters["properties"]["text"]["description"] == "What to say."
    assert repeat.parameters["properties"]["n"] == {"default": 5, "minimum": 1, "type": "integer"}
    with pytest.raises(BadArguments, match="n: "):
        repeat.validate('{"text": "a", "n": 0}')
    assert (repeat("a"), repeat("a", 2, tags=["!"])) == ("aaaaa", "aa!")
    with pytest.raises(TypeError, match="text"):
        repeat()


async def test_a_tool_can_be_called_as_the_function_that_it_was():
    @tool(effect="read_only", cache="5m")
    async def double(n: int) -> int:
        """Double."""
        return 2 * n

    assert await double(4) == await double(n=4) == 8


@pytest.mark.parametrize(
    "rest",
    [
        "Args:\n    id: The order's\n        number.\n\nReturns:\n    Its state.",
        "Arguments:\n    id (str): The order's number.\n\nReturns:\n    str: Its state.",
        "Parameters\n----------\nid : str\n    The order's number.\n\nReturns\n-------\nstr\n    Its state.",
        ":param id: The order's\n    number.\n:returns: Its state.",
    ],
    ids=["google", "google typed", "numpy", "sphinx"],
)
def test_docstrings_are_read_in_the_usual_styles(rest):
    def find(id: str) -> str:
        return id

    find.__doc__ = f"Find an order.\n\nIt may be old.\n\n{rest}"
    made = tool(find)
    assert made.description == "Find an order.\n\nIt may be old.\nReturns: Its state."
    assert made.parameters["properties"]["id"]["description"] == "The order's number."


@pytest.mark.parametrize(
    "text", ["Find an order.\n\nNote: slow.\n\n- a\n- b", "Args: none at all.", "Find.\n\n:) then go on"]
)
def test_a_docstring_in_no_style_is_the_description(text):
    def find() -> str:
        return ""

    find.__doc__ = text
    assert tool(find).description == text
