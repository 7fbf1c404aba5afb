import json
import re
import signal
from xml.etree import ElementTree

import psutil
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from swarm.config.document import read_document
from swarm.core.errors import ConfigError
from swarm.features.evals.cases import read_suite
from swarm.features.evals.saving import append_case
from tests.support.model import Raw, call, say
from tests.support.site import ROOT
from tests.support.waiting import eventually

PRICED = {"default": {"price": {"input": 1, "output": 1}}}


def evaluate(site, cases, *flags, code=0, **top):
    (site.folder / "cases.yaml").write_text(yaml.safe_dump({"cases": cases} | top))
    return site.json("eval", "cases.yaml", *flags, code=code)


def test_every_check_passes_what_is_right_and_fails_what_is_not(site, model):
    turns = call("read_file", path="in") + call("write_file", path="out", content="One\n\n two\n")
    answer = say('{"kind": "refund", "lines": [{"sum": 20}]}')
    model.on("work", turns, call("delegate", task="errand"), answer)
    site.configure(models=PRICED)
    right = {
        "output": {"contains": "REFUND", "lacks": "return", "matches": r"\b20\b", "not_matches": "21"},
        "data": {"kind": ["refund", "swap"], "lines.0.sum": {"at_most": 20}},
        "calls": [{"tool": "read_file", "arguments": {"path": "in"}}, "delegate"],
        "no_calls": ["shell", {"tool": "write_file", "arguments": {"path": "in"}}],
        "files": {"out": {"equals": "One\ntwo"}, "in": True, "other": False},
        "changes": "o*",
        "memory": "tea",
        "cost": 1,
        "tokens": {"above": 100},
        "iterations": 4,
        "children": {"at_least": 1},
    }
    wrong = {
        "status": "failed",
        "output": {"contains": "return", "lacks": "refund", "matches": "21", "not_matches": "20"},
        "data": {"kind": "swap", "total": 1},
        "calls": ["delegate", "read_file"],
        "no_calls": "write_file",
        "files": {"out": {"equals": "One"}, "in": False, "other": "text"},
        "changes": [],
        "memory": "coffee",
        "cost": 1e-9,
        "tokens": 10,
        "iterations": 3,
        "children": 0,
    }
    start = {"task": "work", "files": {"in": "x"}, "memory": "- Likes tea."}
    cases = [{"name": name, "expect": expect} | start for name, expect in (("right", right), ("wrong", wrong))]
    good, bad = evaluate(site, cases, "--junit", "report.xml", code=1)["trials"]
    assert good["failures"] == [] and good["calls"][0]["result"].endswith("x")
    assert [each.partition(":")[0] for each in bad["failures"]] == [
        name for name in wrong for _ in range({"data": 2, "files": 3}.get(name, 1))
    ]
    assert "lacks 'return', contains 'refund', does not match /21/, matches /20/" in bad["failures"][1]
    report = ElementTree.parse(site.folder / "report.xml").getroot()
    assert (report.get("tests"), report.get("failures")) == ("2", "1")
    assert [case.find("failure") is None for case in report.iter("testcase")] == [True, False]
    assert not site.home.path.exists() and not list(site.workspace.iterdir())


def test_models_and_configurations_stand_side_by_side_and_each_repeat_is_fresh(site, model):
    def answer(request):
        is_good = request.body["model"] == "large" or "Be right" in request.system
        return say("right" if is_good and "mark" not in request.results[0] else "wrong")

    model.on("work", call("list_files"), call("write_file", path="mark", content="x"), answer)
    models = {"large": {"base_url": model.url, "model": "large"}}
    site.configure({"instructions": "Be right."}, models=models)
    site.config.rename(site.folder / "new.yaml")
    site.configure(models=models)
    cases = [{"name": "it", "task": "work", "expect": {"output": {"equals": "right"}}}]
    report = evaluate(site, cases, "--model", "default", "--model", "large", code=1, repeat=2)
    assert [(each["name"], each["passed"]) for each in report["variants"]] == [("default", 0), ("large", 2)]
    shown = site.cli("eval", "cases.yaml", "--against", "new.yaml", "--repeat", 1, code=1)
    assert shown.stdout.split()[:6] == ["CASE", "agents.yaml", "new.yaml", "it", "FAIL", "pass"]
    assert "2/2 " in shown.stderr and "output: is not 'right'" in shown.stderr


def test_a_case_approves_answers_and_signals_and_its_waits_take_no_time(site, model, gate):
    asks = call("shell", command="echo hi > ran"), call("write_file", path="no", content="x")
    waits = call("sleep", seconds="3d"), call("wait_for", name="parcel"), call("wait_for", name="never")
    model.on("work", *asks, call("ask_user", question="Which?"), *waits, lambda it: say(" ".join(it.results)))
    model.on("hang", say("never").after(gate))
    site.configure({"tools": ["shell", "files", "wait", "ask_user"], "permissions": {"write_file": "ask"}})
    world = {"approve": "shell", "answers": "The blue one.", "signals": {"parcel": {"kg": 2}}}
    expect = {"output": ["blue one", '{"kg":2}', "timed out"], "files": {"ran": "hi", "no": False}}
    (played,) = evaluate(site, [{"name": "it", "task": ["hello", "work"], "expect": expect} | world])["trials"]
    assert "write_file was denied" in played["notes"][0] and "hello" in model.requests[-1].messages[1]["content"]
    (late,) = evaluate(site, [{"name": "it", "task": "hang"}], code=1, timeout=0.5)["trials"]
    assert late["failures"][0].startswith("timeout") and late["status"] == "cancelled"


def test_an_interrupt_stops_the_trials_commands_and_leaves_no_folder(site, model):
    model.on("work", call("shell", command=f"echo $$ > {site.folder}/pid; exec sleep 100"))
    site.configure({"tools": ["shell"], "permissions": {"shell": "allow"}})
    (site.folder / "cases.yaml").write_text("cases: [{name: it, task: work}]")
    (scratch := site.folder / "scratch").mkdir()
    site.env["TMPDIR"] = str(scratch)
    process, file = site.spawn("eval", "cases.yaml"), site.folder / "pid"
    command = psutil.Process(int(eventually(lambda: file.exists() and file.read_text())))
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=60)[1] and process.returncode
    eventually(lambda: not command.is_running())
    assert not list(scratch.iterdir())


def test_a_judge_passes_fails_or_gives_no_verdict(site, model):
    model.on("Be kind", say('{"reason": "It is.", "passed": true}'))
    model.on("Be long", say('{"reason": "One word.", "passed": false}'))
    model.on("Be odd", Raw('{"error": {"message": "no"}}', 400))
    site.configure(models={"critic": {"base_url": model.url, "model": "critic"}})
    cases = [{"name": how, "task": "hello", "expect": {"judge": f"Be {how}."}} for how in ("kind", "long", "odd")]
    cases.append({"name": "unpriced", "task": "hello", "expect": {"cost": 1}})
    kind, long, odd, unpriced = (each["failures"] for each in evaluate(site, cases, code=1, judge="critic")["trials"])
    assert (kind, long) == ([], ["judge: One word."]) and "no verdict" in odd[0] and "no `price`" in unpriced[0]
    asked = model.asked("Be kind")[0]
    assert asked.body["model"] == "critic" and not asked.tools and '"answer": "ok"' in asked.last


@pytest.mark.slow
def test_a_saved_run_is_tried_again_with_no_effect(site, model):
    def pay(amount):
        return call("shell", command=f"echo {amount} >> {site.folder}/ledger; echo paid {amount}")

    model.on("refund", pay(20), call("delegate", task="errand"), lambda it: say(" ".join(it.results)))
    model.on("errand", pay(5), lambda it: say(it.results[0]))
    site.configure({"tools": ["shell", "delegate"], "permissions": {"shell": "allow"}})
    site.cli("run", "refund", "--id", "t1")
    (file := site.folder / "cases.yaml").write_text("# Mine.\ncases:\n- {name: first, task: hello}")
    site.cli("eval", file, "--save", "t1")
    assert "already" in site.cli("eval", file, "--save", "t1", code=2).stderr and "# Mine." in file.read_text()
    site.configure({"tools": ["shell", "delegate"], "verify": {"command": f"echo checked >> {site.folder}/ledger"}})
    same = site.json("eval", file, "--case", "t1")["trials"][0]
    assert re.findall(r"paid \d+", same["output"]) == ["paid 20", "paid 5"] and not same["notes"]
    model.on("refund", pay(21), pay(6), pay(7), say("done"))
    other = site.json("eval", file, "--case", "t1", code=1)["trials"][0]
    assert [re.findall(r"paid \d+|Error", each["result"]) for each in other["calls"]] == [
        ["paid 20"],
        ["paid 5"],
        ["Error"],
    ]
    assert len(other["notes"]) == 3 and "no delegate" in other["failures"][0]
    assert (site.folder / "ledger").read_text().split() == ["20", "5"]


TEXTS = st.text(st.characters(codec="utf-8")) | st.from_regex(r"[ \n\xa0a-z:#.0-9e$-]*", fullmatch=True)
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(10**18), 10**18)
    | st.floats(allow_nan=False, allow_infinity=False)
    | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=5,
)


@settings(max_examples=60)
@given(st.lists(JSON, min_size=2, max_size=2), st.sampled_from(["", "repeat: 2\r\n", "\ufeffcases:\n    - name: a"]))
def test_a_saved_case_reads_back_as_it_was(tmp_path_factory, values, start):
    (file := tmp_path_factory.mktemp("saved") / "cases.yaml").write_bytes(start.encode())
    for index, value in enumerate(values):
        append_case(file, {"name": f"t{index}", "value": value})
    assert [each["value"] for each in read_document(file).data["cases"][-2:]] == values


@pytest.mark.parametrize("text", ["cases: [{name: a}]\n", "cases:\n- name: a\nrepeat: 2\n"])
def test_a_file_that_cannot_be_added_to_stays_as_it_is(tmp_path, text):
    (file := tmp_path / "cases.yaml").write_text(text)
    with pytest.raises(ConfigError, match="must come last"):
        append_case(file, {"name": "b"})
    assert file.read_text() == text and list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize(
    ("case", "told"),
    [
        ("task: x, expect: {ouptut: x}", "Did you mean 'output'"),
        ("task: x, expect: {output: {matches: '('}}", "not a regular expression"),
        ("task: x, expect: {cost: {most: 1}}", "at_most"),
        ("task: x, expect: {data: {a: {b: 1}}}", "a.NAME"),
        ("task: x, files: {../a: b}", "inside the workspace"),
        ("task: {promt: x}", "prompt"),
        ("task: x}\n- name:\xa0b\n#", "non-breaking"),
        ("expect: {}", "either a `task`"),
        ("task: x}\n- {name: a, task: y", "also named"),
    ],
)
def test_a_mistake_in_the_file_is_named_with_its_line(tmp_path, case, told):
    (file := tmp_path / "cases.yaml").write_text(f"cases:\n- {{name: a, {case}}}")
    with pytest.raises(ConfigError, match=rf"(?s)cases.yaml:[23]: .*{re.escape(told)}"):
        read_suite(file)


def test_a_name_that_does_not_exist_is_refused_before_any_model_is_asked(site, model):
    for case, flags, told in [
        ({"expect": {"no_calls": "shel"}}, [], "Did you mean 'shell'"),
        ({"agent": "mian"}, [], "Did you mean 'main'"),
        ({}, ["--model", "defualt"], "Did you mean 'default'"),
        ({}, ["--case", "other"], "no case"),
        ({}, ["--junit", "none/a.xml"], "cannot write"),
    ]:
        (site.folder / "cases.yaml").write_text(json.dumps({"cases": [{"name": "it", "task": "hello"} | case]}))
        assert told in site.cli("eval", "cases.yaml", *flags, code=2).stderr
    assert not model.requests


def test_the_manuals_example_and_the_benchmarks_heartbeats_run(site, model):
    model.on("washers", call("read_file", path="stock.csv"), say("12"))
    model.on("status.txt", say("HEARTBEAT_OK"))
    (example,) = re.findall(r"(?ms)^```yml\n(.*?)^```", (ROOT / "docs/eval.md").read_text())
    (site.folder / "cases.yaml").write_text(example)
    site.cli("eval", "cases.yaml")
    site.env |= {"MODEL_URL": model.url, "MODEL": "scripted"}
    report = site.json("eval", ROOT / "benchmarks/real_model/cases.yaml", "--case", "heartbeat", code=1)
    assert [each["passed"] for each in report["trials"]] == [False, True]


def test_a_misspelt_argument_or_signal_does_not_pass(site, model):
    model.on("first", call("wait_for", name="label"), say("done"))
    model.on("second", call("wait_for", name="parcel"), say("done"))
    site.configure({"tools": ["wait"]})
    signals = {"label": 1, "parcel": 2, "parcle": 3}
    cases = [
        {"name": "turns", "task": ["first", "second"], "signals": signals},
        {"name": "no wait", "task": "hello", "signals": {"parcel": 1}},
    ]
    failures = [each["failures"] for each in evaluate(site, cases, code=1)["trials"]]
    assert failures == [["signals: no wait took 'parcle'"], ["signals: no wait took 'parcel'"]]
    cases[0]["expect"] = {"no_calls": [{"tool": "wait_for", "arguments": {"nmae": "a"}}]}
    (site.folder / "cases.yaml").write_text(yaml.safe_dump({"cases": cases}))
    assert "wait_for has no argument 'nmae'" in site.cli("eval", "cases.yaml", code=2).stderr


def test_a_chat_case_has_what_a_conversation_has(site, model):
    model.on("terser", call("edit_soul", action="add", text="Be terse."), say("ok"))
    case = {"task": "Be terser.", "expect": {"files": {"SOUL.md": "terse"}}}
    trials = evaluate(site, [case | {"name": "chat", "chat": True}, case | {"name": "task"}], code=1)["trials"]
    assert [each["passed"] for each in trials] == [True, False]


def test_a_chat_case_can_save_a_skill_and_nothing_is_learned_unasked(site, model):
    site.configure({"skills": {"learn": True, "min_tool_calls": 1}})
    model.on("look", call("list_files"), say("ok"))
    evaluate(site, [{"name": "chat", "chat": True, "task": "look"}])
    assert len(model.requests) == 2 and "save_skill" in model.requests[0].tools
