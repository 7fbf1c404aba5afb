from functools import cache

from hypothesis import given
from hypothesis import strategies as st

from swarm import File, tool
from swarm.core.conversation import Conversation
from swarm.core.entries import Begun, Call, Compressed, Message, Reply, Target, ToolResult
from swarm.core.files import StoredFile
from swarm.features.compression import images
from swarm.models import replay
from swarm.models.images import ShownImages
from swarm.tools.registry import Output
from tests.support.model import call, say
from tests.support.pictures import attachment, color_at, images_in, picture

large = cache(lambda color: picture(color, (840, 840)))  # 900 tokens


@tool(effect="read_only")
async def shot(number: int) -> Output:
    """Take a screenshot."""
    return Output(f"words of {number} " * 30, images=[File(f"shot{number}.png", large((0, number, 255)))])


def shoot(site, strict, times, **task):
    strict.on("go", *(call("shot", number=number) for number in range(times)), say("Done."))
    site.start([shot])
    result = site.run("go", **task)
    assert result["output"] == "Done."
    return site.entries(result["id"])


def test_old_images_go_before_any_text_and_the_users_own_stays(site, strict, setup, api):
    setup({"tools": []}, provider=api, images=True, context_window=12_000)
    strict.window = 12_000
    entries = shoot(site, strict, 8, attachments=[attachment("mine.png", large("red"))])
    last, compressions = strict.requests[-1], [each for each in entries if isinstance(each, Compressed)]
    assert compressions and all(each.dropped_images for each in compressions) and not strict.overflows
    assert all(f"words of {number} " * 30 in result for number, result in enumerate(last.results))
    assert last.results[0].endswith("[No longer shown, to save room: shot0.png]") and "longer" not in last.results[-1]
    assert [color_at(each) for each in images_in(last)][:2] == [(1, 0, 0), (0, 0, 1)]
    assert all(request.exact for request in replay.requests(entries))


def test_a_request_never_has_more_images_than_providers_take(site, strict, setup, monkeypatch):
    monkeypatch.setattr(images, "_MOST_IMAGES", 2)
    setup({"tools": []}, images=True)
    shoot(site, strict, 5)
    assert [len(images_in(request)) for request in strict.requests] == [0, 1, 2, 1, 2, 1]


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 20)), max_size=12), st.integers(0, 400_000))
def test_what_is_left_fits_and_the_live_request_stays_live(turns, room):
    target = Target("m", "anthropic", "m", {"images": True})
    conversation = Conversation([target, Begun("r", "go")])
    for number, (is_attached, count) in enumerate(turns):
        shown = tuple(StoredFile(f"{number}-{each}", "image/png", 700_000, "0", 280, 280) for each in range(count))
        result = [Reply("", [Call(str(number), "look", "")]), ToolResult(str(number), "", images=shown)]
        for entry in [Message("Attached", "attachment", images=shown)] if is_attached else result:
            conversation.apply(entry)
    weight = 400 * sum(count for _, count in turns)
    dropped = images.choose(conversation, room)
    conversation.apply(Compressed({}, dropped_images=dropped.places))
    left = ShownImages(target)
    for message in conversation.messages:
        if not isinstance(message, Reply):
            left.take(message)
    assert left.weight == weight - dropped.weight <= max(room, 400) and not images.are_too_many(left)
    assert set(map(id, conversation.live)) <= set(map(id, conversation.messages))
