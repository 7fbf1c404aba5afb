import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swarm.features.chat import markdown
from swarm.features.chat.platforms import discord, slack, telegram
from swarm.features.chat.platforms.matrix import adapter as matrix
from swarm.features.chat.styled import Style, Styled, split, utf16_length
from tests.features.chat.telegram_server import visible

PIECES = [
    "*",
    "**",
    "_",
    "~~",
    "`",
    "```",
    "```py\n",
    "\n",
    "\n\n",
    " ",
    "    ",
    "> ",
    "- ",
    "1. ",
    "# ",
    "|",
    "|-|\n",
    "\\",
    "[",
    "](https://e.example/?a=1&b=2)",
    "](tg://user?id=1)",
    "![",
    "<",
    ">",
    "&",
    "&lt;",
    "&#64;",
    "<b>",
    '"',
    "@",
    "@all",
    "<!here>",
    "<a@example.com>",
    "word",
    "longer words here",
    "😀",
    "e\u0301",
    "👩\u200d🔬",
    "א",
]
texts = st.lists(st.sampled_from(PIECES), max_size=60).map("".join)


def ink(styled):
    return [(letter, styles) for letter, styles in zip(styled.text, styled.styles, strict=True) if not letter.isspace()]


@settings(max_examples=200)
@given(texts, st.integers(2, 80))
def test_parts_fit_and_keep_every_character_with_its_style(text, limit):
    whole = markdown.read(text)
    parts = list(split(whole, lambda part: utf16_length(part.text) <= limit))
    assert all(part.text.strip() and utf16_length(part.text) <= limit for part in parts)
    assert [each for part in parts for each in ink(part)] == ink(whole)


@settings(max_examples=200)
@given(texts, st.integers(2, 80))
def test_each_part_is_valid_markup_that_shows_its_text_and_pings_nobody(text, limit):
    for part in split(markdown.read(text), lambda part: len(part) <= limit):
        html = telegram._html(part)
        assert visible(html).replace("\u2060", "") == part.text and "tg:" not in "".join(re.findall("<a .*?>", html))
        assert not re.search(r"(?<![\w/])@\w", visible(re.sub(r"(?s)<code.*?</code>", " ", html)))
        assert visible(matrix._content(part)["formatted_body"].replace("<br>", "\n")) == part.text
        sections = slack._rich_text(part)["elements"]
        assert "".join(each["text"] for section in sections for each in section["elements"]) == part.text


def test_on_telegram_only_an_address_keeps_its_at_sign_whole():
    shown = telegram._html(Styled.of("@ann/@bob https://example.com/@eve a@example.com"))
    assert shown == "@\u2060ann/@\u2060bob https://example.com/@eve a@example.com"


@settings(max_examples=300)
@given(texts)
def test_no_word_is_lost_in_conversion(text):
    shown = markdown.read(text)
    languages = [styles[0].detail for _, styles in shown.spans() if styles and styles[0].kind == "pre"]
    assert " ".join([shown.plain, *languages]).count("word") >= text.count("word")


@given(texts)
def test_plain_text_has_no_live_mark_on_discord(text):
    assert not re.search(r"[*_~`|<>\[\]#]", re.sub(r"(?s)\\.|https://\S+", "", discord.markup(Styled.of(text))))


@given(texts.filter(bool))
def test_nothing_ends_a_code_block_early_on_discord(text):
    assert discord.markup(Styled.of(text, Style("pre"))).count("```") == 2


@given(st.integers(0, 200), st.integers(1, 15))
def test_a_code_block_that_fits_in_a_part_is_not_cut(words, lines):
    code = "\n".join(["x = 1"] * lines)
    parts = split(markdown.read(f"{'a ' * words}\n```\n{code}\n```\nafter"), lambda part: len(part) <= 100)
    assert any(code in part.text for part in parts)


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("# Title\n\n- a\n  - *b*\n\n3. c", "<b>Title</b>\n\n• a\n    • <i>b</i>\n\n3. c"),
        ("snake_case_name, 2 * 3 * 4 <i>", "snake_case_name, 2 * 3 * 4 &lt;i&gt;"),
        ("| a | bb |\n|-|-|\n| ccc | d |", "<pre><code>a   | bb\nccc | d</code></pre>"),
        ("[Ann](tg://user?id=1) `@ann`", "Ann (tg://user?id=1) <code>@ann</code>"),
        ("```sh\nnever closed", '<pre><code class="language-sh">never closed</code></pre>'),
        (">" * 100 + " deep", "&gt;" * 100 + " deep"),
    ],
    ids=range(6),
)
def test_markdown_becomes_what_a_chat_can_show(text, html):
    assert telegram._html(markdown.read(text)) == html


NOT_MARKUP = [
    "Edit pkg/__init__.py",
    'if __name__ == "__main__": call __repr__',
    "dir/_build_/x and _private, __slots__",
    "2*3*4 = 24, a*b + c*d, x**2 + y**2, (a+b)*(c+d)*e",
    "f(*args, **kwargs) and g(*a, **b)",
    "src/*.py, lib/*.js, *.md, test_*, **/build/** and a/**/b/**/c",
    "COUNT(*) or COUNT(*), '*' or '*', .*foo.*",
    r"C:\Users\me\.ssh\_old\*.txt, C:\_x and \\server\share",
    r"\d+\.\d+ or \(x^2\) or \[y\]",
    "make \\\ninstall",
    "write &lt; for <, &amp; or &#64;",
    "[1]: https://example.com/source",
    "handlers[name](event) and grid[0]() of <std::string>",
    ">>> 1 + 1",
    ">=5 items",
    "* * * * * backup",
    "* * * * *",
    "1) one\n2) two",
    "+ cheap\n\n- slow",
]


@pytest.mark.parametrize("text", NOT_MARKUP)
def test_what_only_looks_like_markup_is_shown_as_written(text):
    assert markdown.read(text) == Styled.of(text)


@pytest.mark.parametrize("text", NOT_MARKUP[:9])
def test_it_is_also_kept_beside_real_markup(text):
    assert markdown.read(f"- **Note:** {text} (*so*)").text == f"• Note: {text} (so)"


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("**注意：**明天", "<b>注意：</b>明天"),
        ("これは**「重要」**です、~~（旧）~~版", "これは<b>「重要」</b>です、<s>（旧）</s>版"),
        ("**50%**를 ⚠️**Note:**text", "<b>50%</b>를 ⚠️<b>Note:</b>text"),
        (
            "**yes**/**no**, **.env**, **src/**, **/start**",
            "<b>yes</b>/<b>no</b>, <b>.env</b>, <b>src/</b>, <b>/start</b>",
        ),
        ("_so_, __two words__, ***both***, «*oui*»", "<i>so</i>, <b>two words</b>, <i><b>both</b></i>, «<i>oui</i>»"),
        ("**__init__.py** and **a *b* c**", "<b>__init__.py</b> and <b>a <i>b</i> c</b>"),
        ("\\*a\\* snake\\_case \\$5\n\\# b", "*a* snake_case $5\n# b"),
        ("| a | b |\n|-|-|\n| `x | y` | `p \\| q` |", "<pre><code>a     | b\nx | y | p | q</code></pre>"),
        ("> | a |\n> |-|\n> | b | more |", "<pre><code>a\nb | more</code></pre>"),
        ("```ls -la\ntotal 0\n```", "<pre><code>ls -la\ntotal 0</code></pre>"),
        ('[a](https://e.example "Title")', '<a href="https://e.example">a</a> (Title)'),
        ("[report](out/报告.md)", "report (out/报告.md)"),
    ],
)
def test_styles_are_read_as_the_model_meant_them(text, html):
    assert telegram._html(markdown.read(text)) == html
