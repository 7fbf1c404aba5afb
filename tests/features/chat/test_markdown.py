import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swarm.features.chat import markdown
from swarm.features.chat.platforms import discord, matrix, slack, telegram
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


@given(texts)
def test_no_word_is_lost_in_conversion(text):
    if "|" not in text and "```" not in text and "](" not in text:  # surplus cells and titles are not content
        assert markdown.read(text).plain.count("word") == text.count("word")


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
