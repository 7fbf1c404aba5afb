import pytest

from swarm.agent import checkpoints
from swarm.core.conversation import Conversation
from swarm.store import journal
from tests.support.model import call, say


def state(conversation):
    return {name: value for name, value in vars(conversation).items() if name != "generation"}


@pytest.mark.both_stores
def test_a_checkpoint_gives_the_conversation_that_the_whole_journal_gives(site, model, monkeypatch):
    monkeypatch.setattr(checkpoints, "ENTRIES_BETWEEN", 10)
    site.configure({"tools": ["files", "todo", "delegate"]}, models={"default": {"context_window": 8000}})
    model.on("[look]", call("list_files"), say("word " * 500))
    model.on("[tree]", call("delegate", task="errand"), say("done"))
    model.on("[endless]", call("list_files"))
    site.start()
    for number, prompt in enumerate(["[look]", "[endless]", "[look]", "[tree]"] * 4):
        result = site.run(prompt, session="old", budget={"iterations": 2})
        if result["status"] == "exhausted" and number % 8 == 1:
            site.wait(site.ask("resume", id=result["id"])["id"])
        whole = site.entries(result["id"])
        loaded = site.read(checkpoints.fold, site.read(journal.session_id, "main", "old"))
        assert state(loaded.conversation) == state(Conversation(whole))
    assert any(getattr(entry, "summary", None) for entry in whole) and loaded.entries < len(whole) / 3
    assert site.ask("observe.replay", id=result["id"], iteration=2)["exact"]
