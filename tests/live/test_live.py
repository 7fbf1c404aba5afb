import pytest

from swarm.core.entries import Compressed, FailedRequest, Reply
from swarm.models import replay

pytestmark = pytest.mark.timeout(1800)


def ask(site, prompt, **task):
    result = site.ask("wait", id=site.submit(prompt, **task), timeout=1800)
    print(f"{result['status']}, {result['iterations']} iterations: {result['output'] or result['reason']}")
    return result


def entries(site, result, kind):
    return [entry for entry in site.entries(result["id"]) if isinstance(entry, kind)]


def test_the_doctor_finds_that_it_calls_tools(site, live):
    live()
    assert "called a tool and answered from its result" in site.cli("doctor", timeout=900).stdout


def test_it_answers_from_a_tool_and_each_request_replays(site, live):
    (site.workspace / "orders.csv").write_text("order,status\n4470,cancelled\n4471,shipped\n")
    live({"tools": ["files"]})
    result = ask(site, "Read orders.csv. What is the status of order 4471?")
    assert "shipped" in result["output"].lower()
    assert {each.exact for each in replay.requests(site.entries(result["id"]))} == {True}


def test_calls_in_parallel(site, live):
    (site.workspace / "a.txt").write_text("The first word is walnut.")
    (site.workspace / "b.txt").write_text("The second word is harbour.")
    live()
    result = ask(site, "Read a.txt and b.txt, with two tool calls at once. Then tell me both words.")
    assert result["status"] == "completed"
    if not any(len(reply.calls) > 1 for reply in entries(site, result, Reply)):
        pytest.skip("the model made its calls one at a time")
    assert "walnut" in result["output"].lower() and "harbour" in result["output"].lower()


def test_a_session_goes_on_after_a_compression(site, live):
    (site.workspace / "log.txt").write_text("Checked the pumps and the valves.\n" * 70 + "All is well.\n")
    (site.workspace / "code.txt").write_text("The door code is 7316.")
    live({"compression": {"threshold": 0.1}}, {"context_window": 8000})
    assert ask(site, "Read log.txt. What does its last line say?", session="s")["status"] == "completed"
    result = ask(site, "Read code.txt. What is the door code?", session="s")
    assert "7316" in result["output"] and entries(site, result, Compressed)
    assert not [each for each in entries(site, result, FailedRequest) if each.drops_reasoning]


def test_an_overflow_is_told_apart(site, live):
    """Two million tokens are more than any window, so the request is refused, and is not billed."""
    for name in ("SOUL.md", "AGENTS.md"):
        (site.workspace / name).write_text("7 " * 1_000_000)
    live({"memory": {"shown_chars": 2_000_000}}, {"context_window": 10_000_000})
    assert ask(site, "Say hello.")["cause"] in ("input_too_long", "output_limit")


def test_a_second_request_is_read_from_the_cache(site, live):
    rules = "".join(f"Shelf {number} holds part {number * 7}.\n" for number in range(20 if live.is_local else 700))
    live({"instructions": rules})
    cached = [ask(site, "Say hello.", session="s")["usage"]["cached_tokens"] for _ in range(3)]
    if live.is_local and not any(cached):
        pytest.skip("the server does not report what it reads from its cache")
    assert max(cached[1:]) > 0
