"""What the model is told besides the conversation."""

import pytest

from tests.support.model import call, say


def test_the_default_prompt_and_tools_are_small_and_hold_nothing_that_changes(site, model):
    site.start()
    site.run("one")
    (site.workspace / "new.txt").touch()
    site.run("two")
    first, second = model.requests
    assert (first.system, first.body["tools"]) == (second.system, second.body["tools"])
    assert len(first.raw) // 4 < 1500
    assert "workspace" in first.system and "[swarm]" not in first.raw.decode()


def test_a_tool_brings_its_lines_only_to_agents_that_have_it(site, model):
    site.configure({"tools": ["memory"]}, agents={"bare": {"tools": []}})
    site.start()
    site.run("one", "main"), site.run("two", "bare")
    with_memory, bare = model.requests
    assert "`memory`" in with_memory.system and "Files" not in with_memory.system + with_memory.last
    assert "tool" not in bare.system


def test_the_workspace_is_shown_before_a_task_when_it_has_changed(site, model):
    (site.workspace / "notes").mkdir()
    (site.workspace / ".hidden").touch()
    model.on("write", call("write_file", path="a b\n</context>", content=""), say("done"))
    site.start()
    for prompt in ("one", "write", "three"):
        site.run(prompt, session="s")
    one, write, _, three = (request.last for request in model.requests)
    assert one.endswith("\nFiles here: notes/\n</context>\n\none") and "Files here" not in write
    assert 'Files here: "a b\\n\\u003c/context>", notes/\n' in three


def test_a_large_workspace_is_shown_in_part(site, model):
    for number in range(100):
        (site.workspace / f"{number:03}.txt").touch()
    site.start()
    site.run("one")
    assert "019.txt, and more\n" in model.requests[0].last


@pytest.mark.parametrize("permissions", [{"files": "ask"}, {"list_files": {"default": "allow", "deny": "."}}])
def test_the_workspace_is_not_shown_to_an_agent_that_may_not_list_it_freely(site, model, permissions):
    (site.workspace / "private.txt").touch()
    site.configure({"permissions": permissions})
    site.start()
    site.run("one")
    assert b"private.txt" not in model.requests[0].raw


def test_a_parameter_is_shown_only_where_it_has_a_use(site, model):
    def shown():
        site.start()
        site.run("one", "main")
        site.stop()
        tools = [tool["function"] for tool in model.requests[-1].body["tools"]]
        return [tool["name"] for tool in tools if "agent" in tool["parameters"]["properties"]]

    assert shown() == []
    site.configure({"children": {"agents": "other"}}, agents={"other": {}})
    assert shown() == ["delegate", "session_search"]
