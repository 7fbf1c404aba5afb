"""Searching with whole questions."""

from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.core.entries import Message
from swarm.core.task import Origin, Task
from swarm.features.memory import questions, ranking
from swarm.features.memory.archive import Within
from swarm.features.memory.periods import Period, periods
from swarm.features.memory.search import search
from swarm.store import admission, journal

pytestmark = pytest.mark.both_stores

# A question, the message that answers it, and one that shares more of its words.
ASKED = [
    ("What did we decide to do about the boiler?", "Boiler: replacing it in spring", "What did we do about that?"),
    ("Wann hatte ich die Zahnarzttermine?", "Zahnarzttermin am Freitag", "Wann hatte ich die denn?"),
    ("Où est-ce que j'ai garé la voiture ?", "Voiture garée rue Lepic", "Où est-ce que j'ai mis la clé ?"),
    ("¿Cuándo es la boda de mi hermana?", "Tu hermana se casa el sábado", "¿Cuándo es la de mi primo?"),
    ("Что я говорил про квартиру?", "В квартире течёт кран", "Что я про это думаю"),
    ("Toplantıyı ne zaman yaptık?", "Toplantımız salı günüydü", "Ne zaman istersen"),
    ("Missä passini on?", "Passisi löytyi laatikosta", "Sää on kaunis"),  # a language that is not listed
    ("Πού άφησα τα κλειδιά;", "Το κλειδί είναι στο συρτάρι", "Καλημέρα σε όλους"),
    ("我的护照放在哪里了？", "护照在书房抽屉", "我的天，你去哪里了"),
    ("会議の場所はどこでしたか", "会議は渋谷です", "どこでしたか、忘れました"),
    ("제 여권은 어디에 있습니까?", "여권을 서랍에 넣었어요", "어디 가셨습니까"),
    ("กุญแจรถอยู่ที่ไหน", "วางกุญแจไว้บนโต๊ะ", "ไปที่ไหนดี"),
    ("मेरी दवाई कहाँ है?", "दवाई अलमारी में रखी", "मेरी बहन कहाँ है"),
    ("متى كان موعد الطبيب؟", "موعد الطبيب يوم الثلاثاء", "متى كان ذلك"),
]


async def talk(tx, name, texts, day="2026-01-15", user=None):
    await admission.admit(tx, "main", Task(id=name, prompt="talk"), Origin("cli", user))
    session = await journal.start_session(tx, "main", name)
    await journal.append(tx, session, name, [journal.encoded(Message(text)) for text in texts])
    await tx.run("UPDATE journal SET at = ? WHERE session = ?", datetime.fromisoformat(day).timestamp(), session)


async def apart(store, *texts):
    """Each in a conversation of its own, the last being the newest."""
    for number, text in enumerate(texts):
        await store.write(talk, f"apart{number}", [text])


async def found(store, query, **bounds):
    return [hit["snippet"] for hit in await search(store, query, Within(**bounds), 10, 0)]


async def test_a_question_finds_its_answer_first_in_any_language(store):
    await apart(store, *(text for _, answer, decoy in ASKED for text in (answer, decoy)))
    firsts = {question: (await found(store, question))[:1] for question, _, _ in ASKED}
    assert firsts == {question: [answer] for question, answer, _ in ASKED}


async def test_an_answer_that_repeats_no_word_is_found_by_what_came_before_it(store):
    await store.write(talk, "pets", ["So you adopted a puppy! Has it got a name?", "Biscuit."])
    await store.write(talk, "later", ["Pancakes."])
    hits = await found(store, "What is the name of my puppy?")
    assert "Biscuit." in hits and "Pancakes." not in hits
    assert await found(store, "puppy") == ["So you adopted a puppy! Has it got a name?"]


async def test_words_in_neighbouring_messages_add_up(store):
    await store.write(talk, "trip", ["Back from Lisbon", "The hotel was the Alfama"])
    await apart(store, "The hotel was the Ritz", "Lisbon is sunny")
    hits = await found(store, "Which hotel did I use in Lisbon?")
    assert set(hits[:2]) == {"Back from Lisbon", "The hotel was the Alfama"}


async def test_the_date_in_a_question_chooses_among_like_messages(store):
    for month in range(1, 13):
        await store.write(talk, f"m{month}", [f"We cooked dish {'x' * month}"], f"2026-{month:02}-10")
    for date in ("in March", "on 9 March 2026", "on 2026-03-10", "im März", "2026年3月"):
        assert (await found(store, f"What did we cook {date}?"))[0] == "We cooked dish xxx", date


@pytest.mark.parametrize("name", ["host-01", "INV4471", "max_hits", "ann@example.com", "deploy.yaml"])
async def test_an_identifier_outranks_any_number_of_plain_words(store, name):
    near = "host-02 INV4472 max hats ann@example.org deploy.toml"
    await apart(store, f"Fixed {name}", f"The nightly backup failed with a strange timeout on {near}")
    assert (await found(store, f"Why did the nightly backup fail with a timeout on {name}?"))[0] == f"Fixed {name}"


async def test_the_very_words_come_first_and_then_what_has_some(store):
    await apart(store, "and that is where the dog sleeps", "dog sleeps")
    hits = await search(store, "where is the dog", Within(), 10, 0)
    assert [(hit["session"], hit["partial"]) for hit in hits] == [("apart0", False), ("apart1", True)]


async def test_what_a_user_may_not_see_is_neither_a_hit_nor_a_help_to_one(store):
    async def group(tx):
        session = await journal.start_session(tx, "main", "group")
        for run, user, text in [("a", "ann", "my safe"), ("b", "bob", "combination 1234"), ("c", "ann", "lunch")]:
            await admission.admit(tx, "main", Task(id=run, prompt="talk"), Origin("chat:test", user))
            await journal.append(tx, session, run, [journal.encoded(Message(text))])

    await store.write(group)
    assert await found(store, "What is the combination of the safe?", users=["ann"]) == ["my safe", "lunch"]
    assert await found(store, "What is the combination?", users=["ann"]) == []


async def test_an_old_answer_is_found_behind_more_newer_matches_than_compete(store, monkeypatch):
    monkeypatch.setattr(ranking, "_CANDIDATES", 20)
    await store.write(talk, "old", ["The plumber sent an invoice"])
    await store.write(talk, "plumbers", [f"plumber {number}" for number in range(8)])
    await store.write(talk, "invoices", [f"invoice {number}" for number in range(50)])
    assert (await found(store, "Where is the invoice from my plumber?"))[0] == "The plumber sent an invoice"


async def test_a_question_about_nothing_that_was_said_finds_nothing(store):
    assert await found(store, "What did we say about zebras in May?") == []
    await apart(store, "What did we say about that?")
    assert await found(store, "What did we say about zebras in May?", since=2e9) == []
    assert await found(store, "Where are the zebras?") == []


async def test_a_snippet_shows_where_most_of_the_question_lies(store):
    await apart(store, "The plumber came. " + "straw " * 500 + "The plumber's invoice was 90 euros. " + "hay " * 500)
    assert "90 euros" in (await found(store, "How much was the invoice of the plumber?"))[0]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("on June 3rd, 2026", [Period(2026, 6, 3)]),
        ("el 3 de junio de 2026", [Period(2026, 6, 3)]),
        ("am 3.6.2026", [Period(2026, 6, 3)]),
        ("6월 3일에", [Period(None, 6, 3)]),
        ("в мае или в 2025", [Period(None, 5), Period(2025)]),
        ("I may have seen a march", []),
        ("version 1.2026.3 of build-2026 on port 20260", []),
    ],
)
def test_dates_are_read_as_people_write_them(text, named):
    assert periods(text) == named


@given(
    st.lists(st.sampled_from(["31", "0", "99", "2026", "feb", "in", "-", ".", " ", "月", "٣"]) | st.text(max_size=3))
)
def test_any_text_can_be_read_as_a_question(pieces):
    question = questions.read("".join(pieces))
    assert all(clue.phrase.strip() for clue in question.clues)
    assert all(start < end for period in question.periods for start, end in period.spans(range(2025, 2027)))
