"""The pages are as Ollama 0.24 and llama.cpp serve them, and as vLLM and LM Studio document them."""

import pytest

from swarm.core.entries import Compressed
from tests.features.compression.test_compression import AGENT, TASK, page, reading
from tests.support.model import say

PAGES = {
    "ollama": {"/api/ps": {"models": [{"name": "default:latest", "context_length": 4096}]}},
    "llama.cpp": {"/props": {"default_generation_settings": {"n_ctx": 4096}}, "/v1/models": {"data": [{"id": "x"}]}},
    "vllm": {
        "/v1/models": {"data": [{"id": "other", "max_model_len": 2048}, {"id": "default", "max_model_len": 4096}]}
    },
    "lm studio": {"/api/v0/models": {"data": [{"id": "default", "loaded_context_length": 4096}]}, "/props": []},
}


@pytest.mark.parametrize("pages", PAGES.values(), ids=PAGES)
@pytest.mark.parametrize("configured", [None, 32000])
def test_a_local_server_is_asked_for_its_window(site, strict, setup, pages, configured):
    setup(AGENT, context_window=configured)
    strict.pages, strict.window = pages, 4096
    strict.on("Survey", reading(20))
    site.start([page])
    assert site.run(TASK)["output"] == "surveyed" and not strict.overflows
    assert strict.requests[0].body["max_tokens"] == 1024


def test_ollama_is_made_to_load_the_model_so_that_it_will_say(site, strict, setup):
    strict.pages = {"/api/ps": {"models": []}, "/api/generate": lambda: strict.pages.update(PAGES["ollama"]) or {}}
    site.start()
    site.run("hello")
    assert strict.requests[0].body["max_tokens"] == 1024


def cutting(script, window=4096):
    """Counts as a server does that drops what does not fit."""

    def turn(request):
        reply = script(request) if request.tokens <= window else say("I saw only the end.")
        reply.usage = min(request.tokens, window), 10
        return reply

    return turn


@pytest.mark.parametrize("size", [1500, 76_000])
def test_a_silent_cut_is_noticed_reported_and_compressed_for(site, strict, setup, caplog, size):
    setup(AGENT)
    strict.on("Survey", cutting(reading(20 if size < 2000 else 2, size=size)))
    site.start([page])
    result = site.run(TASK)
    assert result["output"] == "surveyed" and "cut the prompt" in caplog.text
    assert any(isinstance(each, Compressed) for each in site.entries(result["id"]))
    if size > 4096 * 4:
        assert sum(request.tokens > 4096 for request in strict.requests) == 1, "the window is known from then on"


def test_a_task_that_a_server_would_cut_fails_and_says_why(site, strict, setup):
    strict.on("Survey", cutting(say))
    site.start()
    result = site.run(TASK + " word" * 15_000)
    assert result["cause"] == "input_too_long" and "OLLAMA_CONTEXT_LENGTH" in result["reason"]


def test_text_that_takes_few_tokens_is_no_cut(site, strict, setup):
    strict.on("Survey", say("done", usage=(1500, 10)))
    site.start()
    assert site.run(TASK + ("-" * 60 + " " * 60 + "\n") * 300)["output"] == "done"
