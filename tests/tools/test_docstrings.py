import pytest

from swarm import tool


@pytest.mark.parametrize(
    "rest",
    [
        "Parameters\n----------\na, b : int\n    A term.\n\nRaises\n------\nOverflowError\n    If too large.",
        "Args:\n    a: A term.\n    b: A term.\n\nRaises:\n    OverflowError: If too large.",
    ],
    ids=["numpy", "google"],
)
def test_shared_descriptions_and_the_names_of_exceptions_reach_the_model(rest):
    def add(a: int, b: int) -> int:
        return a + b

    add.__doc__ = f"Add.\n\n{rest}"
    made = tool(add)
    assert [each["description"] for each in made.parameters["properties"].values()] == ["A term."] * 2
    assert made.description == "Add.\nRaises OverflowError: If too large."
