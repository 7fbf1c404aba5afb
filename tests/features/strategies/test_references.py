import json
import subprocess
from urllib.parse import parse_qs, urlsplit

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from swarm.core.template import Missing
from swarm.features.strategies.quoting import Unsafe
from swarm.features.strategies.references import RESULTS, Filler
from tests.features.strategies.support import HOSTILE
from tests.support.waiting import program

REFERENCE = "{{results.a}}"
NASTY = st.lists(
    st.sampled_from([*"'\"`\\$;&|<>(){}[]*?!#~=% \t\n\r-é", "$(touch pwned)", "touch pwned", "$HOME", REFERENCE]),
    max_size=12,
).map("".join)
TEXT = NASTY | st.text(st.characters(codec="utf-8", exclude_characters="\0"))
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**53), 2**53) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)
# Parts of a word: as written, and as the program must get them.
PARTS = [
    (REFERENCE, "{}"),
    (f"'{REFERENCE}'", "{}"),
    (f'"{REFERENCE}"', "{}"),
    (f'"$X{REFERENCE}$ "', "x{}$ "),
    (f"'\"{REFERENCE}\\'", '"{}\\'),
    (f'"\'\\"{REFERENCE}\\\\"', "'\"{}\\"),
    ("\\'", "'"),
    ("${X}", "x"),
    ("-", "-"),
]


def filler(value):
    return Filler(RESULTS, {"results.a": value})


@pytest.fixture(scope="module", params=["dash", "bash"])
def shell(request, tmp_path_factory):
    folder, path = tmp_path_factory.mktemp("shell"), program(request.param)

    def run(command):
        env = {"X": "x", "PATH": "/usr/bin:/bin"}
        ran = subprocess.run([path, "-c", command], cwd=folder, env=env, capture_output=True, stdin=subprocess.DEVNULL)
        assert not (folder / "pwned").exists(), command
        return ran.stdout.decode(errors="replace")

    return run


@settings(max_examples=100)
@given(value=TEXT, words=st.lists(st.lists(st.sampled_from(PARTS), min_size=1, max_size=3), min_size=1, max_size=3))
def test_a_real_shell_passes_any_value_on_unchanged_however_it_is_quoted(shell, value, words):
    command = "printf '%s\\0' " + " ".join("".join(written for written, _ in word) for word in words)
    wanted = ["".join(meant for _, meant in word).replace("{}", value) for word in words]
    assert shell(filler(value).command(command)).split("\0")[:-1] == wanted


@settings(max_examples=200)
@given(st.lists(st.sampled_from([*"'\"`\\$;#(){} \n", "$(", "<<", "|", "echo ", "eval ", REFERENCE, REFERENCE])))
@example(["'", REFERENCE, "'"])
def test_whatever_command_is_accepted_runs_no_part_of_the_value(shell, parts):
    try:
        command = filler(f"\ntouch pwned\n{HOSTILE}").command(f"echo {''.join(parts)} {REFERENCE}")
    except Unsafe:
        return
    shell(command)


@pytest.mark.parametrize(
    "command",
    [
        "@",
        "x=1 @ a",
        "if true; then @; fi",
        "x=@; $x",
        "eval @",
        "sh -c @",
        "/bin/bash -c 'echo @'",
        "echo @ | sh",
        "python3 -c 'print(@)'",
        "echo @ | xargs rm",
        "ssh host ls @",
        "find . -exec @ +",
        "awk '{print @}'",
        "echo $(echo @)",
        "echo `echo @`",
        "cat <<E\n@\nE",
        "echo $((@))",
        "echo a #@",
        "echo \\@",
        "echo '@",
        "printf -v @ x",
        "[ -v @ ]",
        "sudo ls @",
    ],
)
def test_a_place_where_data_would_be_code_is_refused(command):
    with pytest.raises(Unsafe):
        filler("x").command(command.replace("@", REFERENCE))


@pytest.mark.parametrize("command", ["grep -c @ f | sort > @.txt", "python3 check.py @", "cd @ && ls 2>&1"])
def test_everyday_commands_are_accepted(command):
    assert filler("x").command(command.replace("@", REFERENCE)) == command.replace("@", "'x'")


def test_a_value_does_not_become_an_option():
    with pytest.raises(Unsafe, match="Write -- before it"):
        filler("-rf").command(f"rm {REFERENCE}")
    assert filler("-rf").command(f"rm -- {REFERENCE}") == "rm -- '-rf'"
    assert filler("-3").command(f"seq {REFERENCE} 0") == "seq '-3' 0"


@given(value=TEXT, count=st.integers(1, 3))
def test_text_is_filled_in_one_pass(value, count):
    assert filler(value).text(f"<{REFERENCE}>" * count) == f"<{value}>" * count


@given(value=JSON, path=st.lists(st.sampled_from(["0", "name", "é-1"]), min_size=1, max_size=4))
def test_a_field_keeps_its_type_unless_the_tool_wants_text(value, path):
    whole = value
    for key in reversed(path):
        whole = [whole] if key == "0" else {key: whole}
    reference = "{{ results.a." + ".".join(path) + " }}"
    parameters = {"properties": {"text": {"type": "string"}}}
    filled = filler(json.dumps(whole)).arguments("t", parameters, {"text": reference, "any": [{"deep": reference}]})
    assert filled["any"] == [{"deep": value}]
    assert (filled["text"] if isinstance(value, str) else json.loads(filled["text"])) == value


@given(TEXT)
def test_a_value_stays_in_its_part_of_a_url(value):
    url = urlsplit(filler(value).arguments("fetch", {}, {"url": f"https://example.org/?q={REFERENCE}&n=1"})["url"])
    assert parse_qs(url.query, keep_blank_values=True) == {"q": [value], "n": ["1"]}


@pytest.mark.parametrize(
    ("value", "path", "why"),
    [("prose", "x", "not JSON"), ('{"name": 1}', "nme", "Did you mean 'name'"), ("[1]", "1", "no field '1'")],
)
def test_a_reference_that_leads_nowhere_says_so(value, path, why):
    with pytest.raises(Missing, match=why):
        filler(value).text("{{results.a." + path + "}}")
