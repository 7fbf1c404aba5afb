"""The dashboard, in headless Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.features.http.browser import MARKUP, button, enter, press, sign_in
from tests.features.http.history import add_past
from tests.features.http.support import TOKEN
from tests.support.model import call, say
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def test_a_link_or_the_token_signs_in_and_a_new_token_signs_out(page, api, site):
    api.start()
    link = site.ask("web.link")
    page.goto(link)
    expect(page.get_by_text("Nothing is running.")).to_be_visible()
    assert "code" not in page.url
    press(page, "Sign out")
    page.goto(link)
    expect(page.locator("form")).to_contain_text("the link is used")
    page.get_by_label("Token").fill(f" {TOKEN} ")
    press(page, "Sign in")
    expect(page.locator("nav")).to_be_visible()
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

    page.goto("/")
    sign_in(page, tokens["read"]["token"])
    page.get_by_role("link", name="risky for ann").first.wait_for()
    expect(page.locator("main")).not_to_contain_text("bob")
    expect(page.locator("nav a")).to_have_text(["Runs", "Approvals1", "Grants", "Queue"])
    page.goto(f"/#/runs/{mine}")
    expect(page.locator(".request")).to_have_count(1)
    expect(page.get_by_role("button")).to_have_text(["Sign out"])
    press(page, "Sign out")
    page.goto("/")
    sign_in(page, tokens["approve"]["token"])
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


def test_a_click_shows_what_the_model_saw_and_all_text_stays_text(page, api, site, model):
    (site.workspace / "a.html").write_text(f"{MARKUP} {'long ' * 500}the end")
    model.on("split", call("delegate", task=f"part {MARKUP}"), say(f"result {MARKUP}"))
    model.on("part", call("read_file", path="a.html"), say("read"))
    api.start()
    id = site.run(f"split {MARKUP}")["id"]
    enter(page, site, f"runs/{id}")
    names = ["main", "iteration 1", "delegate", "main", "iteration 1", "read_file", "iteration 2", "iteration 2"]
    expect(page.locator(".step b")).to_have_text(names)
    expect(page.locator(".prose")).to_have_text(f"result {MARKUP}")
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


def test_a_request_in_anthropics_form_is_readable(page, api, site):
    api.start()
    enter(page, site)
    body = {
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": [
            {"role": "assistant", "content": [{"type": "tool_use", "name": "shell", "input": {"command": "ls"}}]},
            {"role": "user", "content": [{"type": "tool_result", "content": "a.txt"}]},
        ],
    }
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
    first.get_by_role("button", name="Approve").dblclick()
    second.get_by_role("textbox").fill("once is enough")
    asking = site.submit("ask")
    expect(third).to_contain_text(MARKUP)  # so the page was drawn again while the reason was being typed
    expect(second.get_by_role("textbox")).to_be_focused()
    expect(page).to_have_title("(2) Approvals · swarm")
    press(second, "Deny")
    third.get_by_role("textbox").fill("teal")
    press(third, "Answer")
    expect(page.locator(".request .badge")).to_have_text(["approved", "denied", "answered"])
    site.wait(id), site.wait(asking)
    assert (site.workspace / "ran").read_text() == "x\n"
    assert "once is enough" in model.asked("go")[-1].last and "teal" in model.asked("ask")[-1].last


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
        (f"runs/{result['id']}", ".prose", "done"),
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
    async def fill():
        await site.node.store.write(add_past, 30)

    api.start()
    site.inside(fill())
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
