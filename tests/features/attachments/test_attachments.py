import json
import re

import pytest

import swarm
from swarm.config.load import load_config
from swarm.core.errors import Conflict
from swarm.features.retention import queries as retention
from swarm.models import replay
from tests.features.attachments.support import read_attached
from tests.support.model import call, say
from tests.support.pictures import attachment, color_at, images_in, is_upright, photo, picture
from tests.support.site import Site, toolbox_of
from tests.support.strict import error
from tests.support.waiting import eventually

SEES = {"default": {"images": True}}
RED, BLUE = (1, 0, 0), (0, 0, 1)


def colors(request):
    return [color_at(image) for image in images_in(request)]


def repeat_result(request):
    return say(request.results[-1])


def pieces(site):
    return site.read(lambda tx: tx.value("SELECT count(*) FROM file_pieces"))


def test_a_photo_is_shown_and_a_file_can_be_read(site, strict, setup, api):
    setup(provider=api, images=True)
    (site.folder / "IMG 1.JPG").write_bytes(original := photo())
    (site.folder / "notes.txt").write_text("walnut")
    strict.on("look", read_attached, repeat_result)
    result = site.json("run", "look", "--attach", "IMG 1.JPG", "--attach", "notes.txt")
    assert "walnut" in result["output"] and [is_upright(each) for each in images_in(strict.requests[0])] == [True]
    assert [path.read_bytes() for path in site.workspace.glob("attachments/*-IMG_1.JPG")] == [original]
    assert site.cli("replay", result["id"], "--json").stdout.encode() == strict.requests[-1].raw
    assert "Cannot attach gone.png: No such file" in site.cli("submit", "x", "--attach", "gone.png", code=2).stderr


@pytest.mark.both_stores
async def test_the_client_attaches_to_a_task_and_to_a_steer(site, model, gate):
    site.configure(models=SEES)
    (site.folder / "blue.png").write_bytes(picture("blue"))
    model.on("look", call("list_files").after(gate), say("Done."))
    async with swarm.Client(site.home.path, site.config) as client:
        id = await client.submit("look", attachments=[swarm.File("red", picture("red"))])  # with no daemon
        site.start()
        eventually(lambda: model.requests)
        await client.steer(id, "and this", [site.folder / "blue.png"])
        gate.set()
        assert (await client.wait(id)).output == "Done."
    assert [colors(request) for request in model.requests] == [[RED], [RED, BLUE]]
    assert re.fullmatch(r"and this\n\n\[Attached image, .*-blue.png, scaled to 64×48\]", model.requests[-1].last)


def test_files_that_come_with_the_last_reply_are_answered(site, model, gate):
    site.configure(models=SEES)
    model.on("wait", say("First.").after(gate), say("Second."))
    site.start()
    id = site.submit("wait")
    eventually(lambda: model.requests)
    site.ask("steer", id=id, attachments=[attachment("a.png", picture())])
    gate.set()
    assert site.wait(id)["output"] == "Second." and colors(model.requests[-1]) == [RED]


def test_a_known_id_takes_the_same_files_only_and_a_resume_does_not_repeat_them(site, model):
    site.configure(models=SEES)
    model.on("look", call("list_files"))
    site.start()
    task = {"id": "t", "attachments": [attachment("a.png", picture())], "budget": {"iterations": 1}}
    assert site.run("look", **task) == site.run("look", **task)
    with pytest.raises(Conflict, match="other attachments"):
        site.submit("look", id="t", attachments=[attachment("a.png", picture("blue"))])
    site.ask("resume", id="t")
    assert site.wait("t")["iterations"] == 2 and colors(model.requests[-1]) == [RED]


def test_a_damaged_image_is_saved_and_the_model_is_told(site, model):
    site.configure(models=SEES)
    site.start()
    site.run("look", attachments=[attachment("a.png", b"no image"), attachment("b.png", picture())])
    assert "-a.png. It cannot be shown: it is damaged" in model.requests[0].last and colors(model.requests[0]) == [RED]


def test_a_graphs_nodes_get_the_files_in_their_own_workspaces(site, model):
    graph = {"nodes": {"a": {"agent": "reader", "prompt": "read it"}}}
    site.configure(agents={"main": {"strategy": "graph", "graph": graph}, "reader": {}}, models=SEES)
    model.on("read it", read_attached, repeat_result)
    site.start()
    result = site.run("go", attachments=[attachment("a.txt", b"walnut"), attachment("b.png", picture())])
    assert "walnut" in result["output"] and colors(model.requests[0]) == [RED]


def test_a_describer_puts_each_image_into_words_once(site, strict, setup):
    setup(describer="eyes", others={"eyes": {"provider": "anthropic", "images": True}})
    words = {RED: say("All red."), BLUE: error(400, "no")}
    strict.on("Describe this image", lambda request: words[colors(request)[0]])
    strict.on("which colors", call("list_files"), say("Done."))
    site.start()
    result = site.run(
        "which colors", attachments=[attachment(f"{each}.png", picture(each)) for each in ("red", "blue")]
    )
    assert [request.body["model"] for request in strict.requests] == ["eyes", "eyes", "default", "default"]
    assert "which colors" in strict.requests[0].last and not images_in(told := strict.requests[2])
    assert re.search(r"describes red.png for you.*\nAll red.\n\n\[swarm\] blue.png could not be described", told.last)
    assert result["iterations"] == 2 and result["usage"]["output_tokens"] == 30
    assert all(request.exact for request in replay.requests(site.entries(result["id"])))


@pytest.mark.parametrize(
    ("models", "main", "why"),
    [
        ({"default": {"describer": "eye"}, "eyes": {}}, {}, "Did you mean 'eyes'"),
        ({"default": {"describer": "default"}}, {}, "Give it `images: true`"),
        (
            {"default": {"describer": "eyes", "price": {"input": 1, "output": 1}}, "eyes": {}},
            {"budget": {"cost": 1}},
            "'eyes' has none",
        ),
        ({"default": {"provider": "local", "images": True}}, {}, "takes only text"),
    ],
)
def test_a_describer_is_checked(site, models, main, why):
    site.configure(main, models=models)
    with pytest.raises(swarm.ConfigError, match=why):
        toolbox_of(load_config(site.config))


@pytest.mark.both_stores
def test_a_content_is_stored_once_and_retention_removes_it_with_its_last_run(site, model):
    async def prune():
        await site.node.store.write(retention.prune, 1000, 0)

    site.start()
    for id in "ab":
        site.run("keep", id=id, attachments=[attachment(f"{id}.txt", b"x" * 100_000)])
    sizes = "SELECT (SELECT sum(length(body)) FROM journal) + (SELECT sum(length(task) + length(origin)) FROM tasks)"
    assert site.read(lambda tx: tx.value(sizes)) < 30_000
    for id in "ab":
        assert pieces(site) == 1
        site.execute("UPDATE runs SET created = 1, finished = 1 WHERE id = ?", id)
        site.execute("UPDATE journal SET at = 1 WHERE run = ?", id)
        site.inside(prune())
    assert pieces(site) == 0


@pytest.mark.parametrize("store_setting", ["sqlite"], indirect=True)
@pytest.mark.parametrize("way", ["backup", pytest.param("copy", marks=pytest.mark.slow)])
def test_a_backup_and_a_copy_hold_the_files(site, model, way, request):
    site.configure(models=SEES)
    site.start()
    id = site.run("look", attachments=[attachment("a.jpg", photo()), attachment("b.bin", bytes(600_000))])["id"]
    site.stop()
    if way == "backup":
        site.env["SWARM_HOME"] = site.json("backup", "saved")["folder"]
    else:
        site.cli("store", "copy", database := request.getfixturevalue("database"))
        site.configure(models=SEES, store=database)
    site.home.database.unlink()
    assert site.cli("replay", id, "--json").stdout.encode() == model.requests[0].raw


@pytest.mark.slow
def test_attachments_follow_a_run_to_another_host(tmp_path, model, gate, database):
    model.on("look", lambda request: read_attached(request).after(gate), repeat_result)
    first, second = Site(tmp_path / "a", model, database), Site(tmp_path / "b", model, database)
    try:
        for host in (first, second):
            host.configure(models=SEES, limits={"lease_seconds": 2})
        first.serve()
        id = first.submit("look", attachments=[attachment("a.txt", b"walnut"), attachment("b.png", picture())])
        eventually(lambda: model.requests)
        first.kill()
        gate.set()
        second.start()
        assert "walnut" in second.wait(id)["output"] and colors(model.requests[-1]) == [RED]
    finally:
        first.close()
        second.close()


def test_a_removed_attachment_stays_removed_and_export_lists_images(site, model):
    site.start()
    id = site.run("one", session="s", attachments=[attachment("a.png", picture())])["id"]
    next(site.workspace.glob("attachments/*")).unlink()
    site.run("two", session="s")
    assert not list(site.workspace.glob("attachments/*"))
    messages = json.loads(site.cli("export", id).stdout)["messages"]
    assert [image["name"] for message in messages for image in message.get("images", ())] == ["a.png"]
