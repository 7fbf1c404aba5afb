"""Against a real Synapse, with another implementation at the other end."""

import sys

import pytest
from aiohttp import web

from swarm.features.chat.platforms.matrix import late
from swarm.features.chat.platforms.matrix.rooms import CANNOT_DECRYPT
from tests.features.attachments.support import read_lease, send_back
from tests.features.chat.encrypting import ENCRYPTED, MEGOLM, Identity, Phone, keys_of
from tests.features.chat.support import prompts, quiet, report
from tests.features.chat.synapse import User
from tests.support import documents
from tests.support.model import call, say
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def phone(matrix, tmp_path):
    """Gives a login its keys. By default, Ann's first."""
    phones = []
    yield lambda user=matrix.ann: phones.append(Phone(user, tmp_path, matrix.gate.loop)) or phones[-1]
    for each in phones:
        each.close()


def bodies(matrix, room, count, reader):
    return [each and each["body"] for each in matrix.answers(room, count, reader)]


def faults(site, verdict):
    """What `swarm status` says is wrong with the bridge. `swarm doctor` has to say the same."""
    found = [each for each in site.ask("daemon.doctor") if each["check"] == "bridge chat"]
    texts = report(site)["faults"]
    assert [each["verdict"] for each in found] == [verdict] * max(1, len(texts))
    assert all(text in each["detail"] for text, each in zip(texts, found, strict=False))
    return texts


def is_waiting(site, id):
    return id in site.read(lambda tx: tx.value("SELECT value FROM facts WHERE name = 'chat:cursor:chat'"))


@pytest.mark.both_stores
def test_through_three_kills_no_key_is_lost_and_a_file_goes_both_ways_once(site, model, gate, matrix, phone):
    model.on("sign this", read_lease, lambda request: send_back(request).after(gate), say("Signed."))
    model.on("thanks", say("ok"))
    matrix.configure(top={"limits": {"lease_seconds": 3}})
    ann = phone()
    site.serve()
    room = matrix.open(**ENCRYPTED)
    matrix.gate.hangs["/joined_members"] = 0
    ann.write(room, "hello")
    eventually(lambda: matrix.gate.hangs["/joined_members"])
    site.kill()  # the key has been taken, and its message has not
    matrix.gate.hangs.clear()
    site.serve()
    assert bodies(matrix, room, 1, ann) == ["ok"]
    held = ann.new_key(room)
    id = ann.upload(room, "lease.pdf", pdf := documents.pdf("Rent: 900"), "sign this")
    eventually(lambda: is_waiting(site, id))
    site.kill()  # the message has come, and its key has not
    ann.deliver(held)
    matrix.gate.faults += [None, "hang"]
    gate.set()
    site.serve()
    matrix.answers(room, 3, ann)
    site.kill()  # Synapse has the file, and the daemon cannot know
    site.start()
    ann.write(room, "thanks")  # with the key that the killed daemon was given
    matrix.answers(room, 4, ann)
    quiet(site)
    _, signed, file, last = ann.heard(room, matrix.bot)
    assert (signed["body"], last["body"], ann.download(file)) == ("Signed.", "ok", pdf) and len(site.ask("runs")) == 3
    assert "url" not in file and b"%PDF" not in matrix.ann.download(file["file"])


def test_replies_threads_edits_reactions_and_approvals_work_as_in_a_plain_room(site, model, gate, matrix, phone):
    matrix.configure({"tools": ["shell"]}, approvers=matrix.ann.id, progress="100ms")
    model.on("dig", say("Gold.").after(gate))
    model.on("how much?", say("Plenty."))
    model.on("tidy", call("shell", command="echo x >> ran"), say("All tidy."))
    ann, bot = phone(), matrix.bot
    site.start()
    first = ann.write(room := matrix.open(**ENCRYPTED), "dig")

    def found(words, count=1):
        def matching():
            return [each for each in ann.read(room, bot) if words in str(each["content"])][count - 1 :]

        return matrix.gate.until(matching)[0]

    line, steer = found("Working"), ann.write(room, "dig deeper")
    assert found("👀")["content"]["m.relates_to"]["event_id"] == steer
    gate.set()
    assert found("Worked: 2 steps")["content"]["m.relates_to"]["event_id"] == line["event_id"]
    ann.write(room, "* dug", **{"m.relates_to": {"rel_type": "m.replace", "event_id": first}})
    thread = {"rel_type": "m.thread", "event_id": first, "m.in_reply_to": {"event_id": found("Gold.")["event_id"]}}
    ann.write(room, "how much?", **{"m.relates_to": thread})
    assert found("Plenty.")["content"]["m.relates_to"]["event_id"] == first
    told = model.asked("how much?")[0].task
    assert "> dig" in told and "> Gold." in told and not any(b"* dug" in each.raw for each in model.requests)
    for count, device in enumerate([matrix.ann, ann], 1):  # most clients send reactions in the clear
        quiet(site)
        ann.write(room, "tidy")
        device.write(room, "", "m.reaction", **found("'key': '👍'", count)["content"])
        found("All tidy.", count)
    assert (site.workspace / "ran").read_text() == "x\nx\n"


def test_a_late_key_loses_nothing_and_its_sender_is_told_meanwhile(site, model, matrix, phone, monkeypatch):
    monkeypatch.setattr(late, "NOTICE_SECONDS", 0.1)
    ann = phone()
    site.start()
    held = ann.new_key(room := matrix.open(**ENCRYPTED))
    regretted = ann.write(room, "delete it all")
    assert "cannot decrypt" in bodies(matrix, room, 1, ann)[0]
    matrix.ann.call("PUT", f"rooms/{room}/redact/{regretted}/1", {})
    ann.write(room, "hello")
    matrix.answers(room, 2, ann)
    ann.deliver(held)
    assert bodies(matrix, room, 3, ann)[2] == "ok" and prompts(model) == ["hello"]


def test_a_message_passes_only_as_its_senders_once_and_in_its_room(site, model, synapse, matrix, phone):
    """Ann's account stands in for a server that puts her name on events."""
    ann, eve = phone(), phone(User(synapse, "eve"))
    site.start()
    room, other = matrix.open(eve.user, **ENCRYPTED), matrix.open(**ENCRYPTED)

    def order(device, words):
        return device.encrypt(room, {"msgtype": "m.text", "body": words, "m.mentions": {"user_ids": [matrix.bot.id]}})

    def as_ann(content, to=room):
        matrix.ann.post(to, "m.room.encrypted", content)

    as_ann(genuine := order(ann, "genuine"))
    matrix.answers(room, 1, ann)
    as_ann(genuine)
    as_ann(genuine, other)
    as_ann(order(eve, "with Eve's key") | {name: genuine[name] for name in ("sender_key", "device_id")})
    eve.client.olm.user_id = matrix.ann.id  # so that what is encrypted names her too
    eve.client.olm.session_store = type(eve.client.olm.session_store)()
    eve.deliver(eve.new_key(room), sender=matrix.ann)
    as_ann(order(eve, "with Eve's key, sent as Ann's"))
    as_ann(genuine | {"ciphertext": ["odd"]})
    as_ann({"algorithm": MEGOLM, "session_id": 7})
    for part in "x", {"type": 0, "body": "AAAA"}, {"type": -1, "body": ""}, {"type": 1, "body": 5}:
        keys = keys_of(matrix.bot)["device_keys"][matrix.bot.device]["keys"]
        content = {
            "algorithm": "m.olm.v1.curve25519-aes-sha2",
            "sender_key": "x",
            "ciphertext": dict.fromkeys(keys.values(), part),
        }
        eve.deliver({"messages": {matrix.bot.id: {"*": content}}})
    matrix.ann.write(other, "in the clear")
    assert "not encrypted" in bodies(matrix, other, 1, ann)[0]
    ann.upload(other, "a.txt", b"data", "a.txt", hashes={"sha256": "A" * 43})
    assert "damaged" in bodies(matrix, other, 2, ann)[1]
    quiet(site)
    assert len(model.requests) == 1 and "genuine" in model.requests[0].task and not report(site)["trouble"]


def test_keys_go_to_new_devices_and_not_to_those_that_have_left(site, synapse, matrix, phone):
    ann, bob = phone(), phone(User(synapse, "bob"))
    site.start()
    room, mention = matrix.open(bob.user, **ENCRYPTED), {"m.mentions": {"user_ids": [matrix.bot.id]}}

    def key_of_answer(count, reader):
        ann.write(room, "hello", **mention)
        assert bodies(matrix, room, count, reader)[-1] == "ok"
        return matrix.ann.events(room, matrix.bot)[-1]["content"]["session_id"]

    first = key_of_answer(1, bob)
    laptop = phone(matrix.ann.login())
    assert key_of_answer(2, laptop) == first
    laptop.user.call("POST", "logout", {})
    second = key_of_answer(3, bob)
    bob.user.call("POST", f"rooms/{room}/leave", {})
    third = key_of_answer(4, ann)
    bob.sync()
    assert len({first, second, third}) == 3 and third not in {each.id for each in bob.client.olm.inbound_group_store}


def test_of_a_pinned_user_only_cross_signed_devices_write_and_read_and_a_dead_pin_shows(site, model, matrix, phone):
    ann, stray, identity = phone(), phone(matrix.ann.login()), Identity(matrix.ann)
    matrix.configure(identities={matrix.ann.id: identity.key, matrix.bot.id: identity.key})
    site.start()
    matrix.ann.write(plain := matrix.open(), "in a plain room")
    assert "not encrypted" in bodies(matrix, plain, 1, matrix.ann)[0]
    unsigned, wrong = faults(site, "failed")
    assert "has signed none" in unsigned and f"{matrix.bot.id} is trusted: the server lists another" in wrong
    model.requests.clear()  # the doctor's
    identity.sign(ann.user.device)
    stray.write(room := matrix.open(**ENCRYPTED), "from a new login")
    ann.write(room, "hello")
    assert (bodies(matrix, room, 1, ann), bodies(matrix, room, 1, stray), prompts(model)) == (["ok"], [None], ["hello"])
    assert report(site)["faults"] == [wrong]
    identity.sign(stray.user.device)
    assert bodies(matrix, room, 2, stray)[1] == "ok" and prompts(model) == ["hello", "from a new login"]


def test_a_room_stays_encrypted_whatever_the_server_says_later(site, matrix, phone):
    ann = phone()
    site.start()
    room = matrix.open()
    matrix.ann.call("PUT", f"rooms/{room}/state/m.room.encryption/", {"algorithm": MEGOLM})
    ann.write(room, "hello")
    matrix.answers(room, 1, ann)
    site.stop()
    matrix.gate.lies["/m.room.encryption"] = lambda: web.json_response(
        {"errcode": "M_NOT_FOUND", "error": "No"}, status=404
    )
    site.start()
    ann.write(room, "again")
    assert bodies(matrix, room, 2, ann) == ["ok", "ok"]


def test_without_its_library_or_keys_an_encrypted_room_gets_only_the_fixed_notice(site, matrix, phone, monkeypatch):
    with monkeypatch.context() as patch:
        for module in "account", "devices", "megolm":
            patch.setitem(sys.modules, f"swarm.features.chat.platforms.matrix.{module}", None)
        site.start()
        room, plain, ann = matrix.open(**ENCRYPTED), matrix.open(), phone()
        ann.write(room, "hello")
        matrix.ann.write(plain, "hello")
        assert bodies(matrix, room, 1, matrix.ann) == [CANNOT_DECRYPT] and bodies(matrix, plain, 1, matrix.ann) == [
            "ok"
        ]
        assert "matrix-e2ee" in faults(site, "warning")[0] and not report(site)["undelivered"]
        quiet(site)
        site.stop()
    phone(matrix.bot)  # another program has used this login
    assert "Log in again" in site.cli("doctor", code=1).stdout
    site.start()
    ann.write(room, "hello")
    matrix.ann.write(room, "in the clear, which has another answer")
    matrix.ann.write(plain, "hello")
    assert bodies(matrix, plain, 2, matrix.ann) == ["ok", "ok"]
    eventually(lambda: report(site)["undelivered"])
    assert [each["content"]["body"] for each in matrix.ann.events(room, matrix.bot)] == [CANNOT_DECRYPT] * 3
    assert faults(site, "failed")[0] in site.cli("status").stdout


def test_the_bot_is_reached_after_a_long_absence_a_new_login_and_a_lost_session(site, model, matrix, phone):
    ann, bot = phone(), matrix.bot
    site.start()
    room = matrix.open(**ENCRYPTED)
    site.stop()
    while not any(each.get("fallback") for each in _claim(matrix.ann, bot)):
        continue
    ann.write(room, "with the fallback key")
    site.start()
    assert bodies(matrix, room, 1, ann) == ["ok"] and not any(each.get("fallback") for each in _claim(matrix.ann, bot))
    quiet(site)
    site.stop()

    ann.write(room, "with a key that the old login took")
    ann.deliver(ann.new_key(room))
    for _ in range(2):
        ann.write(room, "with one that it never did")
    before, anew = keys_of(bot), bot.login()
    matrix.configure(token=anew.token)
    site.start()
    notice, answer = sorted(bodies(matrix, room, 3, ann)[1:])
    assert "new login" in notice and answer == "ok" and prompts(model)[-1] == "with a key that the old login took"
    ann.deliver(ann.new_key(room))
    ann.write(room, "again")
    assert bodies(matrix, room, 4, ann)[3:] == ["ok"] and faults(site, "ok") == []
    (signer,), after = before["self_signing_keys"]["keys"], keys_of(bot)["device_keys"]
    assert [signer in each["signatures"][bot.id] for each in after.values()] == [True, True]

    site.execute("DELETE FROM facts WHERE name LIKE 'chat:value:%/sessions/%'")  # as by restoring a backup
    sessions = ann.client.olm.session_store[after[anew.device]["keys"][f"curve25519:{anew.device}"]]
    count = len(sessions)
    ann.deliver(ann.new_key(room))
    matrix.gate.until(lambda: ann.sync() or len(sessions) > count)
    ann.deliver(ann.new_key(room))
    ann.write(room, "again")
    assert bodies(matrix, room, 5, ann)[4:] == ["ok"]


def test_the_owner_is_met_in_an_encrypted_chat_and_the_daemon_goes_on_there(site, model, matrix, phone):
    ann, bot = phone(), matrix.bot
    model.on("front door", call("get_code", door="front"), lambda request: say(request.results[0]))
    site.config.unlink()
    site.env["MATRIX_TOKEN"] = bot.token
    where = "--base-url", model.url, "--model", "scripted", "--chat", "matrix", "--chat-url", matrix.gate.url
    init = site.spawn("init", *where, "--timezone", "UTC", "--name", "Ann")
    code = next(line for line in init.stderr if "this code" in line).split()[-1]
    room = matrix.ann.room(bot, is_direct=True, **ENCRYPTED)
    matrix.gate.until(lambda: bot.id in matrix.ann.members(room))
    ann.write(room, code)
    assert "my owner" in bodies(matrix, room, 1, ann)[0] and init.wait(60) == 0
    site.serve()
    eventually(lambda: report(site, "matrix")["connected"])
    ann.write(room, "hello")
    assert bodies(matrix, room, 2, ann)[1] == "ok"


def test_strangers_cannot_push_a_waiting_message_out(monkeypatch):
    monkeypatch.setattr(late, "_MOST", 2)
    waiting = late.Waiting([])
    for number in range(6):
        waiting.add("!r", {"event_id": f"${number}", "sender": "@x", "content": {"session_id": "s"}}, number < 2)
    waiting.events[0].since -= 2 * 86_400
    waiting.trim()
    assert [each.id for each in late.Waiting(waiting.stored()).events] == ["$1", "$4", "$5"]


def _claim(user, bot):
    claimed = user.call("POST", "keys/claim", {"one_time_keys": {bot.id: {bot.device: "signed_curve25519"}}})
    return claimed["one_time_keys"][bot.id][bot.device].values()
