import pytest

from swarm.core.files import MOST_ATTACHED_BYTES
from swarm.core.task import MAX_TEXT_TASK_BYTES
from tests.features.attachments.support import read_lease, send_back
from tests.features.http.support import SECRET
from tests.support import documents
from tests.support.model import call, say
from tests.support.pictures import attachment, images_in, is_upright, photo
from tests.support.waiting import eventually


@pytest.mark.both_stores
def test_a_photo_and_a_pdf_go_in_and_through_two_kills_a_file_comes_back_once(api, site, model, gate):
    model.on("sign this", read_lease, send_back, say("Signed.").after(gate))
    api.configure(models={"default": {"images": True}})
    task = {"id": "t", "prompt": "sign this"}
    task["attachments"] = [attachment("IMG_1.jpg", photo()), attachment("lease.pdf", pdf := documents.pdf("Rent: 900"))]
    site.serve()
    assert api.submit(task).status == 202
    site.kill()  # as soon as it has said that it has the task
    site.serve()
    eventually(lambda: any(request.results[1:] for request in model.requests))
    site.kill()  # after `send_file`, before the answer
    gate.set()
    site.serve()
    result = api.submit(task, "?wait=true").json
    assert result["output"] == "Signed." and [api.get(file["url"]).body for file in result["files"]] == [pdf]
    assert model.requests[-1].results[0] == "[Page 1 of 1]\nRent: 900"
    assert is_upright(*images_in(model.requests[-1])) and len(list(site.workspace.glob("attachments/*"))) == 2


def test_a_task_and_a_steer_take_large_files_and_a_webhook_does_not(api, site, model, gate):
    model.on("keep", call("list_files").after(gate), say("Kept."))
    api.start(webhooks={"incoming": {"github": {"secret": SECRET}}})
    largest, more = attachment("a.bin", bytes(MOST_ATTACHED_BYTES)), attachment("b.bin", b"b" * MAX_TEXT_TASK_BYTES)
    assert api.submit({"id": "t", "prompt": "keep", "attachments": [largest]}).status == 202
    assert api.post("/v1/runs/t/steer", {"attachments": [more]}).status == 200
    refused = api.submit({"attachments": [largest, attachment("c", b"c")]})
    assert refused.status == 413 and "all together" in refused.json["message"]
    assert api.post("/v1/runs/t/steer", {}).status == 400
    assert api.post("/v1/webhooks/github", bytes(MAX_TEXT_TASK_BYTES + 1), token=None).status == 413
    gate.set()
    site.wait("t")
    sizes = {path.stat().st_size for path in site.workspace.glob("attachments/*")}
    assert sizes == {MOST_ATTACHED_BYTES, MAX_TEXT_TASK_BYTES}
