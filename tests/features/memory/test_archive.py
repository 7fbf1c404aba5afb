import asyncio
from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.core.entries import Begun
from swarm.core.errors import Refused
from swarm.core.task import Origin, Task
from swarm.features.memory import archive
from swarm.features.memory.archive import Within
from swarm.features.memory.search import search
from swarm.store import admission, journal
from tests.support.model import call, say

pytestmark = pytest.mark.both_stores

FOUND_BY = {
    "ssh to host-01 first": ["host-01", "HOST-01?"],
    "ssh to host-02 and read .env": [".env"],
    "TODO: fix it's NOT near": ["TODO: fix", "it's", "NOT", '"fix', "NEAR("],
    "written in C++": ["C++"],
    "written in C, then deployed": ["deploying"],
    "我们的订单明天发货了order77": ["订单", "货", "order77", "订单什么时候发货"],
    "東京タワーに行きました": ["タワー", "ﾀﾜｰ"],
    "ฉันชอบกินข้าวผัด": ["ข้าว"],
    "주문을 확인했습니다": ["주문"],
    "यह किताब है": ["किताब"],
    "यह कातिब है": ["कातिब"],
    "Größe des Cafés in İzmir": ["GRÖSSE", "cafes", "izmir"],
    "Привет, мир": ["ПРИВЕТ"],
    "مَرْحَبًا بكم": ["مرحبا"],
    "shipped🚀today": ["🚀"],
}


async def said(tx, id, text):
    await admission.admit(tx, "main", Task(id=id, prompt=text), Origin("cli"))
    session = await journal.start_session(tx, "main", id)
    await journal.append(tx, session, id, [journal.encoded(Begun(id, text))])
    return session


async def sessions(store, query):
    return [hit["session"] for hit in await search(store, query, Within(), 10, 1)]


async def test_words_are_found_in_any_script_and_with_any_punctuation(store):
    await asyncio.gather(*(store.write(said, f"s{number}", text) for number, text in enumerate(FOUND_BY)))
    expected = {query: [f"s{number}"] for number, queries in enumerate(FOUND_BY.values()) for query in queries}
    assert {query: await sessions(store, query) for query in expected} == expected


@pytest.mark.slow
def test_whatever_is_typed_is_a_valid_query(site):
    site.start()
    id = site.run("a haystack")["id"]

    @given(st.text() | st.text("\"'*^():+-{} \0aOR"))
    def finds(noise):
        assert id in [hit["run"] for hit in site.ask("memory.search", query=f"haystack {noise}")]
        assert isinstance(site.ask("memory.search", query=noise), list)

    finds()


async def test_hits_are_ranked_and_a_snippet_shows_the_match_deep_in_a_message(store):
    await store.write(said, "short", "needle needle")
    await store.write(said, "long", "straw " * 60_000 + "the Needle is here")
    await store.write(said, "later", "needle and some other words")
    hits = await search(store, "needle", Within(), 10, 0)
    assert [hit["session"] for hit in hits] == ["short", "later", "long"]
    assert hits[2]["snippet"].endswith("the Needle is here") and len(hits[2]["snippet"]) < 500


async def test_a_forgotten_session_leaves_the_index(store):
    first = await store.write(said, "first", "needle")
    await store.write(said, "second", "needle")
    assert await sessions(store, "needle") == ["second", "first"]
    await store.write(archive.remove_session, first)
    assert await sessions(store, "needle") == ["second"]
    assert await store.read(lambda tx: tx.value("SELECT count(*) FROM archive_words")) == 1


def test_a_finished_run_is_found_at_once_with_filters_and_its_neighbours(site, model):
    site.configure(agents={"other": {}}, limits={"tool_output_chars": 200})
    (site.workspace / "big").write_text("x " * 500 + "parcel " + "y " * 500)
    model.on("where", call("read_file", path="big"), say("Friday"))
    site.start()
    site.run("where", session="s1")
    (hit,) = site.json("search", "parcel")
    assert (hit["session"], hit["role"], hit["after"][0]["text"]) == ("s1", "tool", "Friday")
    assert hit["before"][0]["text"] == "read_file(path: big)"
    day = date.fromtimestamp(hit["at"])
    assert site.ask("memory.search", query="parcel", agent="main", since=str(day), until=str(day))
    for bound in ({"agent": "other"}, {"since": str(day + timedelta(1))}, {"until": str(day - timedelta(1))}):
        assert site.ask("memory.search", query="parcel", **bound) == []
    with pytest.raises(Refused, match="not a date"):
        site.ask("memory.search", query="parcel", since="last week")


def test_an_agent_searches_only_its_scope_and_its_chat_user(site, model, run_from):
    site.configure(agents={"peer": {}, "loner": {"memory": {"scope": "private"}}})
    model.on("look", call("session_search", query="pin", around=5), say("done"))
    site.start()
    site.run("pin of-peer", "peer")
    site.run("pin of-loner", "loner")
    run_from("chat:test", "pin of-ann", "ann", session="group")
    run_from("chat:test", "pin of-bob", "bob", session="group")

    def seen():
        return [name for name in ("peer", "loner", "ann", "bob") if f"of-{name}" in model.requests[-1].last]

    site.run("look for the pin")
    assert seen() == ["peer"] and "look for" not in model.requests[-1].last
    site.run("look", "loner")
    assert seen() == ["loner"]
    run_from("chat:test", "look", "bob")
    assert seen() == ["bob"]
