"""Which images a compression stops showing. They go before any text does."""

from typing import NamedTuple

from swarm.core.conversation import Conversation
from swarm.core.entries import Reply
from swarm.core.files import MOST_FILES
from swarm.models.images import ShownImages, weight_of
from swarm.tools.parsing.images import MOST_BYTES

# In one request, whatever its tokens. Anthropic takes 100 images, and Gemini 20 MB with their base64.
_MOST_IMAGES = 90
_MOST_BYTES = MOST_FILES * MOST_BYTES


class Dropped(NamedTuple):
    places: list[int]
    weight: int


def are_too_many(shown: ShownImages) -> bool:
    return shown.count > _MOST_IMAGES or shown.size > _MOST_BYTES


def choose(conversation: Conversation, room: int) -> Dropped:
    """Unread images stay, and then those of the live request, newest first and as far as their weight fits `room`."""
    assert conversation.target is not None
    live, target = set(map(id, conversation.live)), conversation.target
    replies = (index for index, each in enumerate(conversation.messages) if isinstance(each, Reply))
    latest_reply = max(replies, default=-1)
    images = [
        (image, index > latest_reply or id(message) in live)
        for index, message in enumerate(conversation.messages)
        for image in (() if isinstance(message, Reply) else message.images)
        if weight_of(image, target)
    ]
    places, freed, count, size = [], 0, 0, 0
    for place, (image, is_wanted) in reversed(list(enumerate(images))):
        weight = weight_of(image, target)
        fits = weight <= room and count < _MOST_IMAGES and size + image.size <= _MOST_BYTES
        if is_wanted and (fits or not count):
            room, count, size = room - weight, count + 1, size + image.size
        else:
            places.append(place)
            freed += weight
    return Dropped(places[::-1], freed)
