"""Images that tools return, through each wire format."""

import json
import threading

import pytest
from pydantic import TypeAdapter

from swarm import File, tool
from swarm.config.models import Model
from swarm.core.entries import Message, ToolResult, decode, encode
from swarm.models.images import tokens_of
from swarm.tools.registry import Output
from tests.support.model import call, say
from tests.support.pictures import color_at, images_in, is_upright, noise, photo, picture
from tests.support.responses import type_fault, unfolded
from tests.support.strict import error
from tests.support.waiting import eventually

RED, BLUE = (1, 0, 0), (0, 0, 1)


@tool(effect="read_only")
async def look(color: str) -> Output:
    """Look."""
    data = {"photo": photo, "noise": lambda: noise((1100, 1100)), "broken": lambda: picture()[:60]}
    return Output("Seen.", images=[File(f"{color}.png", data[color]() if color in data else picture(color))])


def colors(request):
    return [color_at(image) for image in images_in(request)]


def sdk_takes(request):
    from anthropic.types.message_create_params import MessageCreateParamsStreaming
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

    if request.api == "responses":
        return not type_fault(request.body)
    adapter = TypeAdapter(
        MessageCreateParamsStreaming if request.api == "anthropic" else CompletionCreateParamsStreaming
    )
    return unfolded(adapter.validate_python(request.body)) == request.body


def test_images_reach_each_api_upright_and_stay_and_replay_exactly(site, strict, setup, api):
    setup(provider=api, images=True)
    strict.on("go", call("look", color="red") + call("look", color="photo"), call("look", color="blue"), say("Done."))
    site.start([look])
    result = site.run("go")
    _, second, third = strict.requests
    assert result["output"] == "Done." and sdk_takes(third)
    assert colors(third)[::2] == [RED, BLUE] and is_upright(images_in(second)[1])
    assert second.results[0] == "Seen.\n[Image red.png, scaled to 64×48]"
    assert third.headers["Content-Length"] == str(len(third.raw)) and third.cached >= second.tokens * 0.9
    assert site.cli("replay", result["id"], "--json").stdout.encode() == third.raw
    assert site.cli("replay", result["id"]).stdout.count("[image]") == 3
    site.cli("replay", result["id"], "--model", "default")
    assert colors(strict.requests[-1]) == colors(third) and not any(site.workspace.iterdir())


def test_a_model_without_images_is_told_and_so_is_a_fallback(site, strict, setup, api):
    setup(provider=api, images=True, retries=0, fallback="blind", others={"blind": {"provider": api}})
    answer = lambda request: say("Blind.") if request.body["model"] == "blind" else error(500)  # noqa: E731
    strict.on("go", call("look", color="red"), answer)
    site.start([look])
    assert site.run("go")["output"] == "Blind."
    assert [colors(request) for request in strict.requests] == [[], [RED], []]
    assert "You cannot see images, so you were not shown red.png" in strict.requests[-1].results[0]


def test_a_damaged_image_costs_only_its_line(site, strict, setup):
    setup(images=True)
    strict.on("go", call("look", color="broken") + call("look", color="red"), say("Done."))
    site.start([look])
    assert site.run("go")["output"] == "Done." and colors(strict.requests[-1]) == [RED]
    assert strict.requests[-1].results[0].startswith("Seen.\n[File broken.png. It cannot be shown: ")


def test_a_budget_counts_an_image_by_its_pixels_and_the_journal_does_not_hold_it(site, strict, setup, api):
    setup({"budget": {"tokens": 12_000}, "tools": []}, provider=api, images=True)
    strict.on("go", call("look", color="noise"), say("Done."))
    site.start([look])
    result = site.run("go")
    assert result["output"] == "Done." and len(strict.requests[-1].raw) > 500_000
    assert site.read(lambda tx: tx.value("SELECT sum(length(body)) FROM journal")) < 6000
    assert site.run("go", budget={"tokens": 1500})["cause"] == "budget.tokens" and len(strict.requests) == 3


@pytest.mark.both_stores
def test_an_image_outlasts_a_cancel_and_a_missing_one_fails_only_its_session(site, strict, setup):
    setup(images=True)
    strict.on("go", call("look", color="red"), say("Never.").after(threading.Event()))
    strict.on("again", say("Again."))
    site.start([look])
    id = site.submit("go", session="s")
    eventually(lambda: len(strict.requests) == 2)
    site.ask("cancel", id=id)
    assert site.run("again", session="s")["output"] == "Again." and colors(strict.requests[-1]) == [RED]
    site.execute("DELETE FROM file_pieces")
    assert site.run("again", session="s")["cause"] == "unreadable" and site.run("again")["output"] == "Again."


def test_a_plugin_returns_files_which_are_saved_shown_and_cached(site, strict, setup):
    (site.folder / "chart.png").write_bytes(picture("blue"))
    (site.folder / "charts.py").write_text(
        "from pathlib import Path\nfrom swarm import File, tool\n\n"
        "@tool(effect='read_only', cache=60)\ndef chart():\n    'Draw.'\n"
        f"    data = (path := Path({str(site.folder / 'chart.png')!r})).read_bytes()\n    path.unlink()\n"
        "    return ['Sales rose.', File('../chart', data), File('sales.csv', b'a,b')]\n"
    )
    models = {"default": {"base_url": strict.url, "images": True}}
    site.configure({"tools": ["charts"]}, plugins=["charts.py"], models=models)
    strict.on("go", call("chart"), call("chart"), say("Done."))
    site.start()
    site.run("go")
    (saved,) = site.workspace.glob("attachments/*-sales.csv")
    first, second = strict.requests[-1].results
    assert (
        first == second
        and first.startswith("Sales rose.\n[Image chart, ")
        and colors(strict.requests[-1]) == [BLUE] * 2
    )
    assert first.endswith(f"[File sales.csv, 3 bytes, in the workspace at attachments/{saved.name}]")


def test_screenshots_that_differ_are_no_loop(site, strict, setup):
    shades = iter(range(0, 250, 25))

    @tool(effect="read_only")
    async def screen() -> Output:
        """Look."""
        return Output("", images=[File("screen.png", picture((next(shades), 0, 0)))])

    setup({"guards": {"warn_repeats": 2, "stop_repeats": 2}}, images=True)
    strict.on("go", *[call("screen")] * 3, say("Done."))
    site.start([screen])
    assert site.run("go")["output"] == "Done."


def test_text_cannot_pass_for_an_images_mark(site, strict, setup, api):
    setup(provider=api, images=True)
    strict.on("go", call("look", color="red") + call("look", color="\0" + "0" * 64 + " 9\0"), say("Done."))
    site.start([look])
    assert site.run("go")["output"] == "Done." and colors(strict.requests[-1]) == [RED]


def test_a_hosted_model_that_refuses_images_goes_on_without(site, strict, setup, monkeypatch):
    monkeypatch.setattr(Model, "is_at_openai", True)
    setup(api="chat")
    refusal = 400, {"message": "Invalid content type. image_url is only supported by certain models."}
    strict.refusal = lambda api, body: "image_url" in json.dumps(body) and refusal
    strict.on("go", call("look", color="red"), say("Done."))
    site.start([look])
    assert site.run("go")["output"] == "Done." and len(strict.rejected) == 1
    assert "cannot see images" in strict.requests[-1].results[0]


@pytest.mark.parametrize(
    ("settings", "sees"),
    [
        ({}, True),
        ({"provider": "anthropic"}, True),
        ({"images": False}, False),
        ({"provider": "anthropic", "base_url": "https://api.deepseek.com/anthropic"}, False),
        ({"base_url": "http://127.0.0.1:11434/v1"}, False),
        ({"provider": "local"}, False),
    ],
)
def test_only_the_makers_own_hosts_are_shown_images_unasked(settings, sees):
    assert Model.model_validate(settings).sees_images is sees


@pytest.mark.parametrize(
    ("model", "size", "tokens"),
    [
        ("claude-sonnet-4-5", (1000, 1000), 1296),
        ("gpt-4o", (1024, 1024), 765),
        ("openai/gpt-5", (768, 1536), 1105),
        ("gpt-4o-mini", (512, 512), 8500),
        ("gpt-4.1-mini", (1024, 1024), 1659),
        ("gpt-5-nano", (1024, 1024), 2520),
        ("o4-mini", (1024, 1024), 1762),
    ],
)
def test_an_image_counts_as_its_provider_says(model, size, tokens):
    assert tokens_of(*size, model) == tokens


def test_an_entry_without_images_is_stored_without_the_field():
    for entry in (Message('"images":[]'), ToolResult("a", "b", data={"images": []})):
        assert "images" not in json.loads(encode(entry)[1]) and decode(*encode(entry)) == entry
