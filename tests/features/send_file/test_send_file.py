import hashlib
import random

import pytest

import swarm
from tests.features.http.support import Api
from tests.support.brokers import broker, mosquitto, nats_server
from tests.support.model import call, say
from tests.support.pictures import attachment
from tests.support.tools import results

__all__ = ["broker", "mosquitto", "nats_server"]
DATA = random.Random(0).randbytes(2_500_000)


def send(path):
    return call("send_file", path=path)


def names(result):
    return [file["name"] for file in result["files"]]


@pytest.mark.both_stores
def test_a_file_is_listed_and_fetched_as_it_was_when_sent(site, model):
    (site.workspace / "März plan.html").write_bytes(DATA)
    model.on("go", send("März plan.html"), call("write_file", path="März plan.html", content="later"), say("Here."))
    (api := Api(site)).start()
    (file,) = (result := api.submit("go", "?wait=true").json)["files"]
    assert (file["name"], file["media_type"], file["size"]) == ("März_plan.html", "text/html", len(DATA))
    assert file["sha256"] == hashlib.sha256(DATA).hexdigest() and site.ask("runs")[0]["files"] == [file]
    got = api.get(file["url"])
    assert got.body == DATA and got.headers["Content-Disposition"] == "attachment; filename*=UTF-8''M%C3%A4rz_plan.html"
    assert api.get(file["url"], token=None).status == 401
    assert [api.get(f"/v1/runs/{id}/files/other").status for id in (result["id"], "nobody")] == [404, 404]
    site.stop()
    assert "März_plan.html (2,500,000 bytes)" in site.cli("show", result["id"], "--save", "out").stdout
    assert (site.folder / "out" / file["name"]).read_bytes() == DATA


def test_saving_overwrites_nothing(site, model):
    (site.workspace / "agents.yaml").write_text("the model's")
    (site.workspace / "empty").touch()
    model.on("go", send("empty") + send("agents.yaml"), say("Here."))
    assert "swarm show t --save ." in site.cli("run", "go", "--id", "t").stderr
    for _ in range(2):
        assert "agents.yaml: File exists" in site.cli("show", "t", "--save", ".", code=2).stderr
    assert "scripted" in site.config.read_text() and (site.folder / "empty").read_bytes() == b""


def test_a_path_that_is_sent_again_replaces_itself_and_no_other(site, model):
    for folder in "ab":
        (site.workspace / folder).mkdir()
        (site.workspace / folder / "r.txt").write_text(folder)
    again = call("write_file", path="a/r.txt", content="newer") + send("./a/r.txt")
    model.on("go", send("a/r.txt") + send("b/r.txt"), again, say("Here."))
    site.start()
    assert [(file["name"], file["size"]) for file in site.run("go")["files"]] == [("r-2.txt", 1), ("r.txt", 5)]
    assert [told.split()[0] for told in model.requests[-1].results] == ["r.txt", "r-2.txt", "Wrote", "r.txt"]


def test_what_a_child_sends_goes_with_the_top_answer(site, model):
    (site.workspace / "a.txt").write_text("a")
    model.on("[whole]", call("delegate", task="[part]"), say("Done."))
    model.on("[part]", send("a.txt"), say("Sent."))
    site.start()
    result = site.run("[whole]")
    assert names(result) == names(site.show(result["children"][0])) == ["a.txt"]


def test_what_cannot_be_sent_is_an_error_for_the_model(site, monkeypatch):
    monkeypatch.setattr("swarm.features.send_file.wiring.MOST_SENT", 1)
    for name, text in {"big": "x" * 101, "env": "KEY=hunter2hunter2", "one": "x" * 100, "two": ""}.items():
        (site.workspace / name).write_text(text)
    site.configure(limits={"sent_file_bytes": 100}, mask=["hunter2hunter2"])
    site.start()
    reasons = {
        "../agents.yaml": "outside the workspace",
        "gone": "There is no gone",
        "big": "limits.sent_file_bytes (100)",
        "env": "holds a secret",
        "one": "one (100 bytes) will go with the answer",
        "two": "1 files at most",
    }
    told = results(site, *map(send, reasons), id="t")
    assert [why in text for why, text in zip(reasons.values(), told, strict=True)] == [True] * 6
    assert names(site.show("t")) == ["one"]


def test_what_may_not_be_read_may_not_be_sent(site):
    for name in ("private.txt", "open.txt"):
        (site.workspace / name).write_text("x")
    site.configure({"permissions": {"read_file": {"default": "allow", "deny": ["private*"]}}})
    site.start()
    results(site, send("private.txt"), send("open.txt"), id="t")
    assert names(site.show("t")) == ["open.txt"]


def test_a_plugin_keeps_its_tool_of_that_name(site):
    (site.folder / "own.py").write_text(
        "import swarm\n@swarm.tool\ndef send_file(path: str):\n 'Fax.'\n return 'faxed'"
    )
    site.configure({"tools": ["files", "own"]}, plugins=["own.py"])
    site.start()
    assert results(site, send("a")) == ["faxed"]


async def test_files_cross_the_bus_both_ways(site, model, broker, tmp_path):
    (site.workspace / "large.bin").write_bytes(DATA[:20_000])
    model.on("go", send("large.bin"), say("Here."))
    site.configure(bus={"url": broker.setting, "max_message_bytes": 4096})
    site.start()
    async with swarm.Client(tmp_path / "afar", bus=broker.setting) as client:
        result = await client.run("go", attachments=[attachment("small.bin", DATA[:1000])])
        assert (await client.file(result.id, result.files[0].name)).data == DATA[:20_000]
        with pytest.raises(swarm.Refused, match="the broker takes"):
            await client.submit("go", attachments=[swarm.File("a", bytes(20_000_000))])
    assert [path.read_bytes() for path in site.workspace.glob("attachments/*")] == [DATA[:1000]]
