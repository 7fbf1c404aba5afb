import codecs
from contextlib import suppress

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from swarm.config.base import parse_seconds
from swarm.config.document import MAX_BYTES, read_document
from swarm.config.load import load_config
from swarm.core.errors import ConfigError

CLEAN = """\
agents:
  main:
    instructions: |
      Grüße: 注文.
      Be brief.
    workspace: ./work
    budget: {iterations: 7}
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("config") / "agents.yaml"


def load(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config(path)


def refusal(path, content):
    """The message, from the line number on."""
    with pytest.raises(ConfigError) as caught:
        load(path, content)
    assert str(caught.value).startswith(f"{path}:")
    return str(caught.value).removeprefix(f"{path}:")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (codecs.BOM_UTF32_LE, "utf-32-le"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(path, mark, encoding, newline):
    def saved(text):
        return mark + text.replace("\n", newline).encode(encoding)

    agent = load(path, saved(CLEAN)).agents["main"]
    assert agent.instructions == "Grüße: 注文.\nBe brief.\n"
    assert (agent.workspace, agent.budget.iterations) == (path.parent / "work", 7)
    assert refusal(path, saved(CLEAN + "    modle: x\n")).startswith("8: agents.main.modle: ")


@pytest.mark.parametrize("content", ["", "# nothing yet\n", "---\n", "agents:\n", "agents:\n  main:\nlimits:\n"])
def test_what_is_left_empty_takes_its_default(path, content):
    assert load(path, content).agents["main"].budget.iterations == 90


@pytest.mark.parametrize(
    ("content", "start", "advice"),
    [
        ("agent:\n  main:\n", "1: agent: unknown key", "Did you mean 'agents'?"),
        ("Agents:\n  main:\n", "1: Agents: unknown key", "Did you mean 'agents'?"),
        ("agents:\n  a:\n    budget:\n      iteration: 3\n", "4: agents.a.budget.iteration: ", "'iterations'?"),
        ("limits:\n  zzz: 1\n", "2: limits.zzz: unknown key", "Valid names: "),
        ("models:\n  m:\n    provider: opnai\n", "3: models.m.provider: ", "Did you mean 'openai'?"),
        ("models: {fast: {}}\nagents:\n  a:\n    model: fats\n", "4: agents.a.model: ", "Did you mean 'fast'?"),
        ("agents:\n  ann:\n    children:\n      agents:\n      - ann\n      - an\n", "6: agents.ann.child", "'ann'?"),
        ("agents:\n  my agent:\n", "2: agents.my agent: ", "letters, digits"),
        ("agents: [main]\n", "1: agents: ", "must be a mapping"),
        ("- main\n", "1: ", "must be a mapping"),
        ("limits:\n  tree_runs: 0\n", "2: limits.tree_runs: ", "greater than 0"),
        ("limits:\n  tree_runs: true\n", "2: limits.tree_runs: ", "must be a number"),
        ("limits:\n  drain_seconds: soon\n", "2: limits.drain_seconds: ", "not a length of time"),
        ("agents:\n  a:\n    workspace: ~no-such-user/w\n", "3: agents.a.workspace: ", "no home folder"),
        ("agents:\n  a:\n  b:\n  a:\n", "4: agents.a: duplicate key", "also on line 2"),
        ("limits: {tree_runs: 1, 'tree_runs': 2}\n", "1: limits.tree_runs: duplicate key", "also on line 1"),
        ("agents:\n  a:\n    workspace:\u00a0work\n", "3: ", "non-breaking"),
        ("```yaml\nagents:\n```\n", "1: not valid YAML", "Markdown fence"),
        ("agents:\n\tmain:\n", "2: not valid YAML", "not tabs"),
        ("agents:\n\u00a0\u00a0main:\n", "2: ", "non-breaking"),
        ("models:\n  m: {api_key: ${KEY}}\n", "2: not valid YAML", "needs quotes"),
        ("agents:\n  a:\n    instructions: Note: be brief\n", "3: not valid YAML", "Put quotes around"),
        ('agents:\n  a:\n    workspace: "C:\\Users"\n', "3: not valid YAML", "single quotes"),
        ('store: "\\U99999999"\n', "1: not valid YAML", "no character"),
        ("store: 'sqlite\nlimits:\n", "3: not valid YAML", "from line 1"),
        ("agents:\n---\nlimits:\n", "2: not valid YAML", "one document"),
        ("store: !env STORE\n", "1: store: ", "tags are not read"),
        ("store: !!python/object/apply:os.getcwd []\n", "1: store: ", "tags are not read"),
        ("agents:\n  a: \x1b\n", "2: ", "control character"),
        ("agents:\n  a: {instructions: Grüße}\n".encode("cp1252"), "2: ", "Save the file as UTF-8"),
        ("agents:\n".encode("utf-16-le"), "1: ", "save the file as UTF-8"),
    ],
)
def test_a_mistake_is_reported_with_its_place_and_advice(path, content, start, advice):
    message = refusal(path, content)
    assert message.startswith(start) and advice in message, message


def test_mistakes_in_several_sections_are_reported_together(path):
    message = refusal(path, "limits: {tree_runs: -1}\nagents:\n  a: {modle: x}\n")
    assert "limits.tree_runs" in message and f"{path}:3: agents.a.modle" in message


@pytest.mark.parametrize("value", ["[sk-hunter2]", "sk-hunter2: x", "'sk-hunter2", "!sk-hunter2"])
def test_a_message_never_repeats_a_key(path, value):
    assert "hunter2" not in refusal(path, f"models:\n  m:\n    api_key: {value}\n")


def test_a_file_that_cannot_be_read_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"gone\.yaml: No such file"):
        load_config(tmp_path / "gone.yaml")


@pytest.mark.parametrize("text", ["no", "on", "22:00", "2026-01-02", "007", "42"])
def test_text_that_older_yaml_would_convert_stays_text(path, text):
    assert load(path, f"agents:\n  a:\n    instructions: {text}\n").agents["a"].instructions == text


def test_a_list_of_one_number_needs_no_brackets(path):
    config = load(path, "users: {ann: {accounts: 4471}}\nmcp: {wiki: {command: serve, args: 8080}}\n")
    assert (config.users["ann"].accounts, config.mcp["wiki"].args) == (["4471"], ["8080"])


def test_an_agent_can_be_merged_into_another_and_overridden(path):
    agents = load(path, "agents:\n  a: &a {instructions: x, description: y}\n  b: {description: z, <<: *a}\n").agents
    assert (agents["b"].instructions, agents["b"].description) == ("x", "z")


def test_variables_are_filled_in_once_and_stay_text(path, monkeypatch):
    monkeypatch.setenv("ODD", "a: [b] # ${TURNS}")
    monkeypatch.setenv("TURNS", "12")
    agent = load(path, "agents:\n  a:\n    instructions: ${ODD} $${ODD} $5\n    budget:\n      iterations: ${TURNS}\n")
    assert agent.agents["a"].instructions == "a: [b] # ${TURNS} ${ODD} $5"
    assert agent.agents["a"].budget.iterations == 12


def test_an_unset_variable_matters_only_to_what_uses_it(path, monkeypatch):
    monkeypatch.delenv("UNSET_KEY", raising=False)
    message = refusal(path, "store: sqlite\nmodels:\n  m:\n    api_key: ${UNSET_KEY}\n")
    assert message == "4: models.m.api_key: the environment variable UNSET_KEY is not set"
    assert read_document(path).expanded("store") == "sqlite"


def test_a_systemd_credential_stands_in_for_a_variable(path, tmp_path, monkeypatch):
    (tmp_path / "STORED_KEY").write_bytes(codecs.BOM_UTF8 + b"sk-stored\r\n")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    assert "sk-stored" in load(path, "models:\n  m:\n    api_key: ${STORED_KEY}\n").secrets()


def _multiplied(seed, levels):
    return f"k0: &k0 {seed}\n" + "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 10}]\n" for n in range(levels))


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        pytest.param("#" * (MAX_BYTES + 1), "larger than 1,048,576 bytes", id="size"),
        pytest.param("a: " + "[" * 50 + "]" * 50, "40 levels", id="depth"),
        pytest.param("- " * 5000, "40 levels", id="depth beyond the stack"),
        pytest.param("a: &a [*a]", "40 levels", id="cycle"),
        pytest.param("a: &a {<<: *a}", "40 levels", id="merged cycle"),
        pytest.param(_multiplied("x", 9), "100,000 values", id="aliased values"),
        pytest.param(_multiplied("x" * 10_000, 4), "16,777,216 characters", id="aliased text"),
    ],
)
def test_a_file_past_a_limit_is_refused_with_that_limit(path, content, limit):
    assert limit in refusal(path, content)


@given(st.integers(0, 999), st.integers(0, 59), st.sampled_from(["{}h{}m", " {} H {} m "]))
def test_the_parts_of_a_length_of_time_add_up(hours, minutes, form):
    assert parse_seconds(form.format(hours, minutes)) == hours * 3600 + minutes * 60


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")), st.sampled_from(["utf-8", "utf-16"]))
def test_any_quoted_text_comes_back_as_written(path, text, encoding):
    content = yaml.safe_dump({"key": text}, default_style='"', allow_unicode=True)
    path.write_bytes(content.encode(encoding))
    assert read_document(path).data == {"key": text}


WORDS = st.sampled_from(["agents", "models", "limits", "default", "model", "provider", "budget", "workspace", "tools"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)
SCRAPS = st.lists(WORDS | st.sampled_from([*"\n\t:-[]{}&*!|>'\"#%?,\\", ": ", "  ", "<<", "${"])).map("".join)


@given(st.binary(max_size=40) | SCRAPS | st.dictionaries(WORDS, VALUES).map(yaml.safe_dump))
def test_any_file_loads_or_is_refused_by_name(path, content):
    with suppress(ConfigError):
        assert load(path, content).agents
        return
    assert refusal(path, content)
