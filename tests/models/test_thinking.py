"""Anthropic's thinking is valid only while all before it is unchanged. The strict server refuses anything else."""

import shutil
from pathlib import Path

from swarm.models import replay
from tests.support.model import call, say
from tests.support.thinking import BOUND_ELSEWHERE

BROKEN = Path(__file__).parents[1] / "released/0.1.0/thinking"  # two runs of one session, around a changed prompt


def thoughts(request):
    return request.raw.count(b'"type":"thinking"')


def test_notices_and_a_closing_report_keep_all_thinking(site, strict, setup):
    setup({"budget": {"iterations": 5}}, provider="anthropic")
    strict.thinks = True
    strict.on("go", say("It wa", finish="max_tokens"), call("list_files"))
    strict.on("more", say("done"))
    site.start()
    assert site.run("go", session="s")["status"] == "exhausted"
    assert site.run("more", session="s")["output"] == "done"
    assert [thoughts(each) for each in strict.requests] == list(range(7))
    for notice in ("output limit", "same calls", "Turns left", "tools are now off"):
        assert notice in strict.requests[-1].text


def test_a_rebuilt_prompt_leaves_out_the_earlier_thinking_and_keeps_the_later(site, strict, setup):
    strict.thinks = True
    strict.on("go", call("list_files"), say("done"))
    for instructions in ("Be brief.", "Be kind."):
        setup({"instructions": instructions}, provider="anthropic")
        site.start()
        assert site.run("go", session="s")["output"] == "done"
        site.stop()
    assert [thoughts(each) for each in strict.requests] == [0, 1, 0, 1]


def test_reasoning_that_is_refused_all_the_same_is_dropped_once(site, strict, setup, api):
    message = {
        "anthropic": BOUND_ELSEWHERE.format(1, 0),
        "responses": "The encrypted content for item rs_1 could not be verified.",
        "openai": "Corrupted thought signature.",
    }[api]
    setup(provider=api)
    strict.thinks = True
    strict.on("go", call("list_files"), call("recall"), say("done"))
    strict.refusal = lambda *_: (400, {"message": message}) if len(strict.requests + strict.rejected) == 1 else None
    site.start()
    id = site.run("go")["id"]
    assert site.show(id)["output"] == "done"
    marks = [each.raw.count(b"default thinks") + each.raw.count(b'"encrypted_content"') for each in strict.requests]
    assert marks == [0, 0, 1]
    assert [each.exact for each in replay.requests(site.entries(id))] == [True] * 4
    strict.refusal = lambda *_: (400, {"message": message})
    assert site.run("go", session=id)["cause"] == "request" and len(strict.rejected) == 3


def test_a_session_that_the_first_release_broke_replays_and_goes_on(site, strict, setup):
    site.store = "sqlite"
    shutil.copytree(BROKEN, site.home.path)
    setup({"instructions": "Be kind."}, provider="anthropic")
    strict.thinks = True
    strict.on("go", call("list_files"), say("done"))
    site.start()
    assert "bound to a different conversation" in site.show("broken")["reason"]
    assert site.run("go", session="s", id="mended")["output"] == "done"
    assert [thoughts(each) for each in strict.requests] == [0, 1]
    rebuilt = list(replay.requests(site.entries("mended")))
    assert all(each.exact for each in rebuilt) and {each.run for each in rebuilt} == {"first", "mended"}
    assert any(each.reply.notice for each in rebuilt) and b'"type":"thinking"' in rebuilt[1].body
