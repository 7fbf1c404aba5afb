import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm import File, Task
from swarm.core.errors import Refused, TooLarge
from swarm.core.files import MOST_ATTACHED_BYTES
from swarm.core.task import ONLY_FILES, make_task, parse_task
from tests.support.pictures import attachment, picture

SPELLINGS = [
    base64.b64encode,
    base64.encodebytes,
    lambda data: base64.encodebytes(data).replace(b"\n", b"\r\n"),
    lambda data: base64.urlsafe_b64encode(data).rstrip(b"="),
    lambda data: b"data:application/pdf;base64," + base64.b64encode(data),
]


@given(st.binary(max_size=300), st.sampled_from(SPELLINGS), st.integers(1, 50))
def test_base64_reads_however_it_is_written_and_sliced(data, spell, size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("swarm.core.attachments._SLICE", size)
        task = make_task({"attachments": [{"name": "a", "data": spell(data).decode()}]})
    assert (task.prompt, task.attachments[0].data) == (ONLY_FILES, data)
    assert parse_task(task.model_dump_json().encode()) == task == Task(attachments=[File("a", data)])


@pytest.mark.parametrize(
    ("attachments", "why"),
    [
        ([{"name": "a", "data": "not base64!"}], "attachments.0.data: is not base64"),
        ([{"name": "a", "data": "é"}], "is not base64"),
        ([{"name": "a", "data": "QUJDR"}], "is not base64"),
        ([{"name": "a", "data": 5}], "must be the file's bytes in base64"),
        ([{"data": ""}], "attachments.0.name: Field required"),
        ([{"name": "a", "data": "", "mediatype": "x/y"}], "Did you mean 'media_type'"),
        (["photo.png"], "attachments.0"),
        ({"name": "a", "data": ""}, "should be a valid list"),
        ([attachment("a", b"")] * 21, "at most 20"),
        ([], "prompt: Field required"),
    ],
)
def test_a_bad_attachment_is_refused_with_its_place(attachments, why):
    with pytest.raises(Refused, match=why):
        make_task({"attachments": attachments})


def test_the_limit_is_on_all_files_together_and_can_be_reached():
    half = base64.encodebytes(bytes(MOST_ATTACHED_BYTES // 2)).decode()
    files = [{"name": name, "data": half} for name in "ab"]
    assert len(parse_task(json.dumps({"prompt": "\1" * 1_000_000, "attachments": files}).encode()).attachments) == 2
    with pytest.raises(TooLarge, match="all together is 26,214,400"):
        make_task({"attachments": [*files, attachment("c", b"x")]})


@pytest.mark.parametrize(
    ("file", "media_type"),
    [
        (File("IMG_1.TXT", picture(kind="webp"), "text/plain"), "image/webp"),
        (File("Voice message", b"", "Audio/OGG; codecs=opus"), "audio/ogg"),
        (File("NOTE.M4A", b"", "application/octet-stream"), "audio/mp4"),
        (File("a.csv", b"", "text/html\r\nSet-Cookie: x"), "text/csv"),
        (File("a.csv.gz", b""), "application/octet-stream"),
    ],
)
def test_a_files_type(file, media_type):
    assert file.stored().media_type == media_type
