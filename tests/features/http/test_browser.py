"""The dashboard, in headless Chromium."""

import asyncio
import json
import re

import pytest
from playwright.sync_api import expect

from swarm.store import warnings
from tests.features.http.browser import MARKUP, PHONE, button, enter, fits, press, sign_in
from tests.features.http.history import add_past, write
from tests.features.http.support import TOKEN
from tests.support.model import Raw, call, say
from tests.support.pictures import picture
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def test_a_link_or_the_token_signs_in_and_a_new_token_signs_out(page, api, site):
    api.start()
    link = site.ask("web.link")
    page.goto(link)
    expect(page.get_by_text("Nothing is running.")).to_be_visible()
    assert "code" not in page.url
    press(page, "New task")
    page.get_by_label("Attach").set_input_files({"name": "b.txt", "mimeType": "text/plain", "buffer": b"mine"})
    press(page, "Close")
    press(page, "Sign out")
    page.goto(link)
    expect(page.locator("form")).to_contain_text("the link is used")
    page.get_by_label("Token").fill(f" {TOKEN} ")
    press(page, "Sign in")
    expect(page.locator("nav")).to_be_visible()
    press(page, "New task")
    expect(page.locator("dialog")).not_to_contain_text("b.txt")
    assert TOKEN not in str(page.context.storage_state()) and page.context.cookies() == []
    api.configure(http={"token": "another-token-5c1e9b"})
    site.ask("daemon.reload")
    expect(page.get_by_label("Token")).to_be_visible()


def test_the_pages_keep_to_a_tokens_rights_and_user(page, api, site, model):
    model.on("risky", call("shell", command="true"), say("done"))
    tokens = {right: {"token": f"{right}-5c1e9b77e2b6", "user": "ann", "can": right} for right in ("read", "approve")}
    api.start({"tools": ["shell"]}, http={"tokens": tokens})
    mine, _ = (site.submit(f"risky for {user}", user=user) for user in ("ann", "bob"))
    eventually(lambda: len(site.ask("approvals.list")) == 2)

    enter(page, site, "approvals")
    expect(page.locator(".request")).to_have_count(2)
    page.evaluate("localStorage.setItem('swarm.pass', 'expired')")
    sign_in(page, tokens["read"]["token"])
    expect(page.locator(".request")).to_have_count(1)  # the tab has kept nothing that the last token saw
    page.get_by_role("link", name="Runs", exact=True).click()
    page.get_by_role("link", name="risky for ann").first.wait_for()
    expect(page.locator("main")).not_to_contain_text("bob")
    expect(page.locator("nav a")).to_have_text(["Runs", "Conversations", "Approvals1", "Grants", "Queue"])
    page.goto(f"/#/runs/{mine}")
    expect(page.locator(".request")).to_have_count(1)
    expect(page.get_by_role("button")).to_have_text(["Sign out"])
    page.get_by_role("link", name="Conversation", exact=True).click()
    expect(page.locator("main")).to_contain_text("may read this conversation, but not add to it")
    page.goto("/#/usage")
    expect(page.locator("main")).to_have_text("Your token, read, lacks a right for this: admin.")
    press(page, "Sign out")
    page.goto("/")
    sign_in(page, tokens["approve"]["token"])
    expect(page.locator(".request")).to_contain_text(f"Task {mine}")
    press(page, "Approve")
    assert site.wait(mine)["output"] == "done"


def test_a_task_is_submitted_watched_as_a_tree_and_cancelled(page, api, site, model, gate):
    model.on("split", call("delegate", task="one part"))
    model.on("one part", say("done").after(gate))
    api.start({"budget": {"iterations": 4}})
    enter(page, site)
    press(page, "New task")
    page.get_by_label("Prompt").fill("split")
    page.get_by_label("Session").fill("chat:mine")
    press(page, "Submit")
    expect(page.locator("dialog")).to_contain_text("swarm's own")
    page.keyboard.press("Escape")
    page.reload()
    page.evaluate("localStorage.setItem('swarm.pass', 'expired')")
    sign_in(page, TOKEN)
    press(page, "New task")
    expect(page.get_by_label("Prompt")).to_have_value("split")
    page.get_by_label("Session").fill("")
    press(page, "Submit")
    expect(page.locator("h1")).to_have_text("split")
    assert page.evaluate("Object.keys(localStorage)") == ["swarm.pass"]
    page.get_by_role("link", name="Runs", exact=True).click()
    expect(page.locator(".tree ul .run")).to_contain_text(re.compile("running.*one part"))
    root = page.locator(".tree > li > .run")
    expect(root.get_by_role("meter")).to_have_text("iterations1 / 4")
    press(root, "Cancel")
    expect(page.get_by_text("Nothing is running.")).to_be_visible()
    assert [each["status"] for each in site.ask("runs")] == ["cancelled"] * 2
    page.get_by_role("link", name="split").click()
    expect(page.locator(".summary")).to_contain_text("cancelled from the dashboard")
    expect(page.locator(".summary")).not_to_contain_text("cause")


def test_a_click_shows_what_the_model_saw_and_all_text_stays_text(page, api, site, model):
    (site.workspace / "a.html").write_text(f"{MARKUP} {'long ' * 500}the end")
    model.on("split", call("delegate", task=f"part {MARKUP}"), say(f"result {MARKUP}"))
    model.on("part", call("read_file", path="a.html"), say("read"))
    api.start()
    id = site.run(f"split {MARKUP}")["id"]
    enter(page, site, f"runs/{id}")
    names = ["main", "iteration 1", "delegate", "main", "iteration 1", "read_file", "iteration 2", "iteration 2"]
    expect(page.locator(".step b")).to_have_text(names)
    expect(page.locator(".markdown")).to_have_text(f"result {MARKUP}")
    page.locator(".step > a").nth(5).click()
    expect(page.locator("[data-role=output]")).to_contain_text("the end")
    page.locator(".step > a").nth(6).click()
    expect(page.locator("[data-role=tool]")).to_contain_text(MARKUP)
    expect(page.locator(".inspector")).to_contain_text("matches the recorded hash")
    assert page.locator(".raw").text_content().encode() == model.asked("part")[1].raw
    assert page.locator("main img, #injected").count() == 0
    press(page, "Steps of this child")
    expect(page.locator(".step")).to_have_count(5)
    page.goto("/#/runs/none")
    expect(page.locator("main")).to_have_text("There is no run 'none'.")


def test_an_answer_comes_first_with_its_files_and_a_failed_call_opens_and_forks(page, api, site, model, receiver):
    answer = f"|a|n|\n|-|-|\n|b|1|\n\n```\n<b>\n```\n![cat]({receiver.url}/c.png) [bad](javascript:alert(1))"
    (site.workspace / "a.html").write_text(MARKUP)
    (site.workspace / "b.png").write_bytes(picture())
    failures = iter([Raw("overloaded", 503)])
    sending = call("send_file", path="a.html") + call("send_file", path="b.png")
    model.on("report", lambda _: next(failures, sending), say(answer))
    api.start({"tools": ["send_file"]}, models={"default": {"backoff_seconds": 0.01}})
    id = site.run("report")["id"]
    page.set_viewport_size(PHONE)
    enter(page, site, f"runs/{id}")
    expect(page.locator("main h2")).to_have_text(["Answer", "Steps"])
    expect(page.locator(".markdown td")).to_have_text(["b", "1"])
    expect(page.locator(".markdown pre")).to_have_text("<b>")
    expect(page.locator(".markdown a")).to_have_attribute("href", f"{receiver.url}/c.png")
    expect(page.locator(".markdown p")).to_have_text(f"cat ({receiver.url[7:]}) [bad](javascript:alert(1))")
    expect(page.get_by_role("img", name="b.png")).to_have_attribute("width", "64")
    with page.expect_download() as download:
        page.get_by_role("button", name="a.html").click()
    assert (download.value.suggested_filename, download.value.path().read_text()) == ("a.html", MARKUP)
    failed = page.locator(".step[data-kind=fault] > a")
    failed.press("Enter")
    expect(page.locator(".inspector")).to_be_focused()
    expect(page.locator("[data-role=failure]")).to_contain_text("overloaded")
    assert fits(page)
    page.keyboard.press("Escape")
    expect(page.locator(".inspector")).to_have_count(0)
    expect(failed).to_be_focused()
    page.get_by_role("link", name="iteration 2").click()
    page.get_by_text("Fork from here").click()
    page.get_by_label("A message for it").fill("shorter")
    button(page, "Fork").dblclick()
    expect(page.locator(".summary")).to_contain_text(f"forked from iteration 2 of {id}")
    fork, _ = site.ask("runs")
    site.wait(fork["id"])
    assert "shorter" in model.requests[-1].last and len(model.requests[-1].results) == 2


def test_a_follow_up_keeps_its_session_agent_and_user_and_streams(page, api, site, model, gate):
    def chunk(text, finish=None):
        choice = {"index": 0, "delta": {"content": text}, "finish_reason": finish}
        return f"data: {json.dumps({'choices': [choice]})}\n\n".encode()

    async def slowly():
        while not gate.is_set():
            yield chunk("la ")
            await asyncio.sleep(0.1)
        yield chunk("**end**", "stop") + b"data: [DONE]\n\n"

    model.on("sing", lambda _: Raw(slowly(), headers={"Content-Type": "text/event-stream"}))
    api.start(agents={"other": {"workspace": "work", "skills": {"learn": False}}})
    first = site.run("remember teal", "other", user="ann")
    page.set_viewport_size(PHONE)
    enter(page, site, f"runs/{first['id']}")
    page.get_by_role("link", name="Conversation", exact=True).press("Enter")
    box = page.get_by_label("Reply to other")
    expect(box).to_be_focused()
    for key in ("a", "Shift+Enter"):
        page.keyboard.press(key)
    page.keyboard.type("sing")
    page.reload()
    expect(box).to_have_value("a\nsing")
    page.get_by_label("Attach").set_input_files({"name": "b.txt", "mimeType": "text/plain", "buffer": b"ochre"})
    expect(button(page, "Remove b.txt")).to_be_visible()
    box.press("Enter")
    page.keyboard.press("Enter")
    expect(page.locator(".stream")).to_contain_text("la la")
    expect(box).to_have_value("")
    gate.set()
    expect(page.locator(".markdown strong")).to_have_text("end")
    expect(page.locator(".said")).to_have_text(["remember teal", "a\nsingb.txt5 bytes"])
    second, _ = site.ask("runs")
    assert [second[key] for key in ("agent", "session", "user")] == ["other", first["session"], "ann"]
    assert b"teal" in model.asked("sing")[0].raw and fits(page)
    assert [each.read_text() for each in site.workspace.rglob("*-b.txt")] == ["ochre"]
    page.get_by_role("link", name="Conversations").click()
    expect(page.locator(".conversation .title")).to_have_text("remember teal")
    page.get_by_label("Start a conversation").fill("hello")
    press(page, "Send")
    expect(page.locator(".turn .markdown")).to_have_text(["ok"])
    assert "web page, which shows Markdown" in model.requests[-1].system


def test_requests_in_each_providers_form_are_readable(page, api, site):
    api.start()
    enter(page, site)
    anthropic = {
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": [
            {"role": "assistant", "content": [{"type": "tool_use", "name": "shell", "input": {"command": "ls"}}]},
            {"role": "user", "content": [{"type": "tool_result", "content": "a.txt"}]},
        ],
    }
    responses = [
        {"type": "message", "role": "system", "content": "Be brief."},
        {"type": "function_call", "name": "shell", "arguments": '{"command":"ls"}'},
        {"type": "function_call_output", "output": [{"type": "input_text", "text": "← a.txt"}]},
    ]
    for body in (anthropic, {"input": responses}):
        shown = page.evaluate("async (body) => (await import('/dashboard/parts/messages.js')).messagesOf(body)", body)
        assert [each["text"] for each in shown] == ["Be brief.", '→ shell {"command":"ls"}', "← a.txt"]


def test_requests_are_settled_by_buttons_that_never_move(page, api, site, model):
    calls = [call("shell", command=f"echo {word} >> ran") for word in ("x", "y")]
    model.on("go", *calls, say("done"))
    model.on("ask", call("ask_user", question=MARKUP), say("thanks"))
    api.start({"tools": ["shell", "ask_user"]})
    id = site.submit("go")
    enter(page, site, "approvals")
    first, second, third = (page.locator(".request").nth(number) for number in range(3))
    first.get_by_label("How long to approve it").select_option("always")
    first.get_by_role("button", name="Approve").dblclick()
    second.get_by_role("textbox").fill("once is enough")
    asking = site.submit("ask")
    expect(third).to_contain_text(MARKUP)  # so the page was drawn again while the reason was being typed
    expect(second.get_by_role("textbox")).to_be_focused()
    expect(page).to_have_title("(2) Approvals · swarm")
    page.keyboard.press("Enter")  # which settles no call
    press(second, "Deny")
    third.get_by_role("textbox").fill("teal")
    third.get_by_role("textbox").press("Enter")
    expect(page.locator(".request .badge")).to_have_text(["approved", "denied", "answered"])
    expect(first.locator(".outcome")).to_have_text(re.compile(r"approved by dashboard, from now on \(g\w+\)"))
    expect(third).to_be_focused()
    site.wait(id), site.wait(asking)
    assert (site.workspace / "ran").read_text() == "x\n"
    assert "once is enough" in model.asked("go")[-1].last and "teal" in model.asked("ask")[-1].last
    page.reload()
    page.get_by_label("outcome").select_option("denied")
    expect(page.locator(".settled")).to_have_text([re.compile("Task: go.*echo y.*dashboard: once is enough", re.S)])
    page.get_by_role("link", name="go", exact=True).click()
    page.get_by_role("link", name="shell", exact=True).click()  # among the run's warnings
    expect(page.locator("[data-role=output]")).to_contain_text("once is enough")


def test_a_page_that_loads_after_the_reader_has_left_lends_no_requests_to_the_next(page, api, site, model):
    model.on("risky", call("shell", command="true"))
    api.start({"tools": ["shell"]})
    other = site.run("harmless")["id"]
    site.submit("risky")
    enter(page, site, "approvals")
    expect(page.locator(".request")).to_have_count(1)
    held = []
    page.route("**/dashboard.pulse", lambda route: held.append(route), times=1)
    while not held:
        page.wait_for_timeout(50)
    page.evaluate(f"new Promise((done) => {{ onhashchange = done; location.hash = '#/runs/{other}'; }}).then(() => 0)")
    with page.expect_response("**/dashboard.requests"):
        held[0].continue_()
    for _ in range(2):
        page.wait_for_event("response", lambda response: response.url.endswith("dashboard.run"))
    expect(page.get_by_role("heading", name="Steps")).to_be_visible()
    assert page.locator(".request").count() == 0


def test_schedules_memory_and_usage_show_what_happened_also_on_a_dark_phone(page, api, site, model):
    model.on("digest", call("memory", action="add", text=MARKUP), say("done"))
    prompt = f"digest {'x' * 300}"
    price = {"default": {"price": {"input": 1000, "output": 1000}}}
    api.start(models=price, schedules={"weekly": {"cron": "0 9 29 2 *", "prompt": prompt}})
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    enter(page, site, "schedules")
    button(page, "Pause: weekly").dblclick(delay=150)  # the button has become "Resume" by the second click
    expect(button(page, "Resume: weekly")).to_be_enabled()
    expect(page.locator(".schedule .badge")).to_have_text("paused")
    press(page, "Run now: weekly")
    result = site.wait(eventually(lambda: site.ask("runs"))[0]["id"])
    expect(page.locator(".summary .badge")).to_have_text("completed")
    for place, selector, text in [
        (f"runs/{result['id']}", ".markdown", "done"),
        ("runs", "tbody", "digest"),
        ("schedules", "tbody", "completed"),
        ("memory", "ins", MARKUP),
        ("usage", ".tiles", f"Cost{result['usage']['cost']:.2f}"),
    ]:
        page.goto(f"/#/{place}")
        expect(page.locator(selector)).to_contain_text(text)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, place
    expect(page.get_by_role("link", name=f"main {result['usage']['cost']:.2f}")).to_be_visible()
    expect(page.get_by_role("img", name="2: tasks 1")).to_be_visible()
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 19, 23)")


def test_tasks_are_paged_and_filtered_and_outlast_a_restart(page, api, site):
    async def backdate(tx):
        await tx.run("UPDATE runs SET created = 1e9 WHERE id = 'past-2'")
        await warnings.add(tx, warnings.make("outcome_unknown", "past-2", "call", "shell", "It was cut off."))

    api.start()
    write(site, add_past, 30)
    enter(page, site)
    expect(page.locator("tbody tr")).to_have_count(25)
    page.get_by_role("link", name="Older").click()
    expect(page.locator("tbody tr")).to_have_count(5)
    site.stop()
    expect(page.locator("#troubles")).to_contain_text("does not answer")
    expect(page.locator("tbody tr")).to_have_count(5)
    site.start()
    page.get_by_label("status").select_option("failed")
    expect(page.get_by_text("None match.")).to_be_visible()
    expect(page.locator("#troubles")).to_be_empty()
    page.go_back()
    expect(page.get_by_label("status")).to_have_value("")
    site.run("find the needle")
    write(site, backdate)
    words = page.get_by_label("Find runs")
    words.fill("need")
    words.press("Enter")
    expect(page.locator("main .empty")).to_contain_text("Give whole words")
    words.fill("needles")
    words.press("Enter")
    expect(page.locator("tbody .title")).to_have_text(["find the needle"])
    page.get_by_role("link", name="Clear").click()
    expect(words).to_have_value("")
    day = page.evaluate("new Date(1e12).toLocaleDateString('sv')")
    for end in ("from", "to"):
        page.get_by_label(end, exact=True).fill(day)
    expect(page.locator("tbody .flags")).to_have_text(["outcome of 1 call unknown"])


def test_another_site_can_neither_drive_nor_frame_it(page, api, site, receiver):
    api.start()
    enter(page, site)
    other = page.context.new_page()
    other.goto(receiver.url)
    attempt = """([url, options]) => fetch(url, {method: "POST", body: "hello", credentials: "include", ...options})
        .then((response) => response.status, () => 0)"""
    for options in ({"mode": "no-cors"}, {"headers": {"Authorization": f"Bearer {TOKEN}"}}):
        assert other.evaluate(attempt, [f"{api.url}/v1/agents/main/tasks", options]) == 0
    assert site.ask("runs") == []
    other.set_content(f'<iframe src="{api.url}/"></iframe>')
    assert other.frames[1].url.startswith("chrome-error:")
