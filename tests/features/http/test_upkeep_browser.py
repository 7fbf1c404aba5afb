"""The dashboard's pages for memory, skills, grants, the queue, status, schedules and usage, in headless Chromium."""

import re
import time
from base64 import b64encode

import pytest
from playwright.sync_api import expect

from swarm.core.periods import day
from swarm.features import FEATURES
from swarm.features.schedules import queries as schedules
from tests.features.chat.conftest import telegram
from tests.features.http.browser import MARKUP, PHONE, button, enter, fits, press
from tests.features.http.history import write
from tests.support.model import Raw, call, say
from tests.support.waiting import eventually

__all__ = ["telegram"]
pytestmark = pytest.mark.slow

LONG = "x" * 200
WHEN = "until 2099-06-15T08:01:20+05:30"


def card(page, title):
    return page.locator(f".card[data-key='{title}']")


def link(within, name):
    return within.get_by_role("link", name=name, exact=True)


def by_keyboard(page, target):
    """Tab to a button or a link, and press Enter."""
    expect(target).to_be_enabled()
    for _ in range(80):
        if target.evaluate("(element) => element === document.activeElement"):
            return page.keyboard.press("Enter")
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {target}")


def test_memory_is_corrected_by_keyboard_on_a_phone_while_an_agent_writes(page, api, site, model):
    model.on("note", call("memory", action="add", text=MARKUP), say("done"))
    model.on("fix", call("memory", action="replace", old="Tea at four", text="Tea at five"), say("done"))
    model.on("mine", call("memory", action="add", text="Likes figs", file="user"), say("done"))
    api.start({"memory": {"max_chars": 400}})
    file = site.home.path / "memory/shared/MEMORY.md"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(f"- Tea at four\r\n- Wrong\r\n- {LONG}\r\n".encode())
    page.set_viewport_size(PHONE)
    enter(page, site, "memory")
    entries, text = page.locator(".entries p"), page.get_by_label("The file's text")
    complaint = page.locator(".editor .complaint")
    button(page, "Remove: Wrong").dblclick(delay=150)
    expect(entries).to_have_text(["Tea at four", LONG])
    by_keyboard(page, button(page, "Undo: revision 2"))
    expect(entries).to_have_text(["Tea at four", "Wrong", LONG])

    by_keyboard(page, button(page, "Edit"))
    expect(text).to_be_focused()
    text.fill(f"- Tea at six\n- Right\n- {LONG}\n")
    site.run("note"), site.run("fix")
    page.reload()
    expect(page.locator(".note")).to_be_visible()
    by_keyboard(page, button(page, "Save"))
    expect(complaint).to_contain_text("both changed the line “- Tea at four”")
    expect(text).to_have_value(re.compile("Tea at six"))
    text.fill(f"- Tea at four\n- Right\n- {LONG * 2}\n")
    expect(page.locator(".size[data-over]")).to_contain_text("425 of 400")
    press(page, "Save")
    expect(complaint).to_contain_text("memory.max_chars is 400")
    assert fits(page)
    text.fill(f"- Tea at four\n- Right\n- {LONG}\n")
    press(page, "Save")
    expect(entries).to_have_text(["Tea at five", "Right", LONG, MARKUP])
    expect(card(page, "MEMORY.md")).to_be_focused()
    assert file.read_bytes() == f"- Tea at five\r\n- Right\r\n- {LONG}\r\n- {MARKUP}\r\n".encode()
    assert fits(page) and page.locator("#injected").count() == 0

    site.run("mine", user="telegram:7")
    by_keyboard(page, link(page, "USER.md"))
    page.get_by_label("user", exact=True).select_option("telegram:7")
    press(page, "Remove: Likes figs")
    expect(page.get_by_text("Nothing is noted here.")).to_be_visible()
    assert site.ask("memory.show", file="user", user="telegram:7")["text"] == ""
    (site.workspace / "SOUL.md").symlink_to(file)
    link(page, "SOUL.md").click()
    expect(card(page, "SOUL.md")).to_contain_text("is a link")


def test_a_skill_is_approved_only_as_it_was_shown(page, api, site):
    def install(name, body, files, **options):
        files = {"SKILL.md": f"---\nname: {name}\ndescription: Does {name}.\n---\n{body}\n"} | files
        encoded = {file: b64encode(text.encode()).decode() for file, text in files.items()}
        site.ask("skills.install", folder=name, files=encoded, force=True, **options)

    def statuses():
        return [(each["name"], each["status"]) for each in site.ask("skills.list")["skills"]]

    api.start()
    install("deploy", "Build.\nShip.", {"old.md": "old"})
    site.ask("skills.approve", name="deploy")
    install(
        "deploy",
        f"Build.\nTest\u200b ⚠\ufe0f {MARKUP}",
        {"run.sh": f"echo {LONG}", "big.txt": "word " * 50_000 + "end"},
    )
    install("größe", "Measure.", {}, user="mail:ann@a.example")
    page.set_viewport_size(PHONE)
    enter(page, site, "skills")
    by_keyboard(page, link(page, "Review: deploy"))
    expect(page.locator(".source summary")).to_contain_text(
        ["SKILL.mdchanged", "run.shnewscript", "big.txtnew", "old.mdremoved"]
    )
    main, script, big = (card(page, f"file {name}") for name in ("SKILL.md", "run.sh", "big.txt"))
    expect(main.locator("del")).to_have_text("Ship.")
    expect(main.locator("ins")).to_have_text(f"TestU+200B ⚠\ufe0f {MARKUP}")
    by_keyboard(page, button(page, "Show: big.txt"))
    expect(big).to_contain_text("word end")
    assert fits(page) and page.locator("#injected").count() == 0

    install("deploy", f"Build.\nTest\u200b ⚠\ufe0f {MARKUP}", {"run.sh": "echo other"})
    with page.expect_response("**/dashboard.pulse"):  # a refresh must not swap the version under the reader
        pass
    press(page, "Approve")
    expect(page.locator(".note")).to_contain_text("has changed since you opened this page")
    expect(script).to_contain_text(LONG)
    assert ("deploy", "pending") in statuses()
    live = site.home.path / "skills/deploy"
    (live / "SKILL.md").write_text((live / "SKILL.md").read_text() + "Edited later.\n")
    press(page, "Show it as it is now")
    expect(script).to_contain_text("echo other")
    expect(page.locator(".note")).to_contain_text("Approving replaces those edits")
    by_keyboard(page, button(page, "Approve"))
    link(page, "Review: größe").click()
    expect(page.locator(".skill")).to_contain_text("for mail:ann@a.example alone")
    press(page, "Reject")
    expect(page.get_by_text("No skill waits for you.")).to_be_visible()
    assert statuses() == [("deploy", "active")] and (live / "run.sh").read_text() == "echo other"
    link(page, "Read: deploy").click()
    expect(page.locator(".source summary b")).to_have_text(["SKILL.md", "run.sh"])
    expect(page.locator("main button")).to_have_count(0)


def test_the_queue_grants_and_status_say_what_holds_work_up(page, api, site, model, telegram):
    model.on("risky", call("shell", command=f"true {LONG}"), call("shell", command="false"), say("done"))
    model.on("locked", Raw('{"error": {"message": "Incorrect API key"}}', 401))
    model.on("gone", Raw('{"error": {"message": "Overloaded"}}', 503, {"Retry-After": "600"}))
    scripted = {"base_url": model.url, "model": "scripted"}
    models = {"locked": scripted, "gone": scripted, "slow": scripted | {"rate": {"requests": 100}}}
    agents = {name: {"model": name} for name in models}
    api.start({"tools": ["shell"]}, models=models, agents=agents, bridges={"family": telegram.settings()})
    site.submit("risky", user="bob")
    grant = {"id": eventually(lambda: site.ask("approvals.list"))[0]["id"], "grant": "always"}
    site.ask("approvals.approve", **grant)
    site.run("locked", "locked"), site.submit("gone", "gone")
    site.submit(f"{MARKUP} {LONG}", user="ann", priority=3, not_before="2099-06-15T12:00Z")
    page.set_viewport_size(PHONE)
    enter(page, site, "queue")
    runs = card(page, "Runs").locator("tbody tr")
    expect(runs).to_contain_text([re.compile("onerror.*priority 3.*its start time.*2099"), "an approval", "Overloaded"])
    assert fits(page)
    by_keyboard(page, link(card(page, "By user"), "bob"))
    expect(runs).to_contain_text(["risky"])
    expect(runs).to_have_count(1)
    link(page, "Show any user").click()
    expect(runs).to_have_count(3)
    link(card(page, "By priority"), "0").click()
    expect(runs).to_have_count(2)

    link(page, "Runs").click()
    expect(page.locator(".tasks .flag")).to_contain_text(
        ["its start time, until", re.compile(r"Overloaded.*\w, until")]
    )

    link(page, "Status").click()
    states = {"default": "answering", "locked": "key refused", "gone": "away", "slow": "paced"}
    for name, state in (states | {"family": "connected", "embedded": "connected"}).items():
        expect(page.locator(f".row[data-key={name}] .badge")).to_have_text(state)
    expect(card(page, "Models")).to_contain_text(re.compile(r"next try in \d+ min"))
    expect(card(page, "Workers")).to_contain_text("slots in use")
    assert fits(page) and telegram.token not in page.content()

    link(page, "Grants").click()
    grants = card(page, "Standing approvals").locator(".row")
    expect(grants).to_contain_text(re.compile("always.*main may call this for bob.*true x", re.DOTALL))
    assert fits(page)
    by_keyboard(page, page.get_by_role("button", name="Revoke"))
    expect(grants).to_have_count(0)
    assert site.ask("approvals.grants") == []


def test_schedules_keep_their_own_clocks_and_usage_its_colours(page, api, site, model):
    now = time.time()

    async def fill(tx):
        for number in range(30):
            await schedules.record(tx, "heartbeat:main", now, "skipped", f"slot {number}, {WHEN}")
        spent = [(0, "main", 1000, 5.0), (0, "other", 9000, 1.0), (20, "aide", 500_000, 70.0)]
        for age, agent, tokens, cost in spent:
            when, amounts = day(now - age * 86_400), (1, tokens, 0, 0, cost, 1)
            await tx.run("INSERT INTO usage VALUES (?, ?, 'cli', ?, ?, ?, ?, ?, ?)", when, agent, *amounts)
            if agent != "other":
                await tx.run("INSERT INTO user_usage VALUES ('ann', ?, ?, ?, ?, ?, ?, ?, ?)", agent, when, *amounts)

    model.on("digest", Raw('{"error": {"message": "no"}}', 400))
    beat = {"cron": "0 * 29 2 *", "active_hours": "08:00-22:00", "prompt": f"- {LONG}"}
    digest = {"every": "10m", "prompt": "digest", "overlap": "queue", "failures": {"after": 1, "backoff": 3600}}
    api.start({"heartbeat": beat}, schedules={"digest": digest}, timezone="Asia/Kolkata")
    write(site, fill)
    page.set_viewport_size(PHONE)
    enter(page, site, "schedules")
    heartbeat, digest = (page.locator(f".schedule[data-key='{name}']") for name in ("heartbeat:main", "digest"))
    expect(heartbeat).to_contain_text(re.compile(r"active 08:00-22:00Next \w+, Feb 29, (\d+, )?8:00.AM Asia/Kolkata"))
    ticks = card(page, "History").locator("tbody tr")
    expect(ticks).to_have_count(25)
    by_keyboard(page, link(page, "Older"))
    expect(ticks.first).to_be_in_viewport()
    expect(ticks).to_contain_text([f"slot {number}" for number in range(4, -1, -1)])
    expect(ticks).to_have_count(5)
    expect(ticks.first).to_contain_text(re.compile(r"until Mon, Jun 15, 2099, 8:01.AM$"))
    ahead = "(all) => import('/dashboard/format.js').then((f) => all.map((seconds) => f.relative(f.now() + seconds)))"
    assert page.evaluate(ahead, [-5, 170, 7080, 7195, 259_000]) == [
        "5 s ago",
        "in 3 min",
        "in 1 h 58 min",
        "in 2 h",
        "in 2 d 23 h",
    ]
    button(page, "Pause: heartbeat:main").dblclick(delay=150)
    expect(button(page, "Resume: heartbeat:main")).to_be_enabled()
    button(page, "Run now: digest").dblclick(delay=150)
    page.wait_for_url("**/runs/*")
    page.go_back()
    expect(digest).to_contain_text(re.compile("backing off.*backs off until.*Next.*after its back-off"))
    expect(heartbeat.locator(".badge")).to_have_text("paused")
    assert len(site.ask("schedule.history", name="digest")) == 1 and fits(page)

    def colours():
        pairs = "(all) => all.map((each) => [each.textContent, getComputedStyle(each.firstChild).backgroundColor])"
        return dict(page.locator(".legend span").evaluate_all(pairs))

    link(page, "Usage").click()
    agents, users = (card(page, f"By {name}").locator("tbody tr") for name in ("agent", "user"))
    expect(users).to_have_text(["ann2501K75.00", "no user19K1.00"])
    expect(card(page, "By day")).to_contain_text("UTC days, as daily caps count them")
    at_first = colours()
    assert len(set(at_first.values())) == 3 and fits(page)
    page.get_by_label("day", exact=True).select_option(day(now - 20 * 86_400))
    expect(agents).to_have_text(["aide1500K70.00"])
    expect(page.locator(".tiles")).to_contain_text("Cost70.00")
    by_keyboard(page, link(page, "7 days"))
    expect(agents).to_have_text(["main11K5.00", "other19K1.00"])
    link(page, "Tokens").click()
    expect(agents).to_contain_text(["other", "main"])
    assert colours() == {name: at_first[name] for name in ("main", "other")}
    write(site, lambda tx: tx.run("INSERT INTO usage VALUES (?, 'able', 'cli', 1, 1, 0, 0, 1, 1)", day(now)))
    page.reload()
    expect(agents).to_have_count(3)
    assert [colours()[name] for name in ("main", "other")] == [at_first["main"], at_first["other"]]


def test_the_pages_that_are_left_work_without_the_other_features(page, api, site):
    api.configure()
    site.start(features=[each for each in FEATURES if each.package.endswith(".http")])
    enter(page, site, "status")
    expect(page.locator("main h2")).to_have_text(["Models", "Daemon"])
    expect(page.locator("nav")).not_to_contain_text(re.compile("Grants|Schedules|Memory|Skills"))
    link(page, "Queue").click()
    expect(page.get_by_text("Nothing waits.")).to_be_visible()
    link(page, "Usage").click()
    expect(page.get_by_text("Nothing was spent in this time.")).to_be_visible()
