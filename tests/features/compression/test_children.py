import json

from swarm.core.conversation import Conversation
from swarm.core.entries import Begun, Compressed, Detached, Reply, ToolResult
from swarm.features.compression import shrink
from tests.support.model import call, say


def test_however_little_room_there_is_each_childs_status_stays_with_one_mark():
    ids = [f"c{number:019}" for number in range(30)]
    answers = [ToolResult(id, json.dumps({"id": id, "status": "exhausted", "output": "x" * 30_000})) for id in ids]
    conversation = Conversation([Begun("r", "go"), *map(Detached, ids), Reply("Waiting."), *answers])
    for _ in range(2):
        cut = shrink.choose(conversation, shrink.size_of(conversation.messages), 16_000, recall=True)
        conversation.apply(Compressed(cut.stubs))
    texts = [message.text for message in conversation.messages[2:]]
    assert [(text.count("exhausted"), text.count("to save room")) for text in texts] == [(1, 1)] * 30
    assert max(map(len, texts)) < 450


def test_recall_lists_a_background_childs_answer(site, model):
    start = call("delegate", task="[part]", background=True)
    model.on("[whole]", start, call("recall"), lambda request: say(request.results[-1]))
    site.start()
    result = site.run("[whole]")
    assert f"{result['children'][0]} the answer of a background child" in result["output"]
