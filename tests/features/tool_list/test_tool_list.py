import re


def test_swarm_tools_shows_policy_schemas_and_why_a_server_is_down(site):
    broken = {"command": "sh", "args": ["-c", "echo bad key $KEY >&2"], "env": {"KEY": "key-123456"}}
    main = {"tools": ["shell"], "mcp": "broken", "permissions": {"shell": {"allow": ["git status"]}}}
    site.configure(main, mcp={"broken": broken})
    listed = site.cli("tools")
    assert re.search(r"main +shell .* unsafe +ask \+ rules +command", listed.stdout)
    assert re.search(r"read_file +files +read_only +off", listed.stdout)
    assert "bad key [secret]" in listed.stderr
    site.configure(main | {"mcp": []})
    assert 'allow if {"command": "git status"}' in site.cli("tools", "shell").stdout


def test_a_running_daemon_lists_for_each_agent_what_its_model_is_offered(site, model):
    site.configure({"tools": ["files"]}, agents={"clerk": {"tools": ["read_file"]}})
    site.start()
    site.run("hello", "clerk")
    listed = site.json("tools", "--agent", "clerk")
    assert {each["agent"] for each in listed} == {"clerk"}
    assert [each["name"] for each in listed if each["permission"] != "off"] == ["read_file"]
    assert "read_file" in model.requests[0].tools and "write_file" not in model.requests[0].tools
    writers = {each["agent"]: each["permission"] for each in site.json("tools", "write_file")}
    assert writers == {"main": "allow", "clerk": "off"}


def test_a_misspelt_tool_or_agent_gets_a_suggestion(site):
    assert "Did you mean 'read_file'" in site.cli("tools", "raed_file", code=2).stderr
    assert "Did you mean 'main'" in site.cli("tools", "--agent", "mian", code=2).stderr
