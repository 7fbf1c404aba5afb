import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.core.text import clip
from swarm.tools.parsing import pages


def read(html, room=30_000):
    return pages.read(html, "http://shop.example/a/", room)[0]


def test_html_becomes_text_with_its_structure_and_the_menu_comes_last():
    html = """<title>Shop</title><style>p {}</style><nav><a href="/">Home</a></nav><h2>Tea &amp;\n cake</h2>
        <ul><li>One<li>Two</ul><p>See <a href="menu">the <b>menu</b></a></p><pre>a\n  b</pre>Q&A"""
    assert read(html) == (
        "Shop\n\n## Tea & cake\n\n  - One\n  - Two\n\nSee the menu <http://shop.example/a/menu>\n\na\n  b\nQ&A\n\n"
        "[The rest of the page]\nHome <http://shop.example/>"
    )


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("$19<sup>99</sup>", "$19^99"),
        ("2<sup>n+1</sup> of H<sub>2</sub>O<sup>®</sup>", "2^(n+1) of H₂O®"),
        ("<del>$25</del><span>$19</span>", "~~$25~~$19"),
        ("<span>−</span>3 <span>€</span>", "−3 €"),
        ("<table><tr><th>a<th>b<th>c<tr><td><td>5<td>7</table>", "| a | b | c |\n| | 5 | 7 |"),
        ("<table><tr><td><p>Ann</p><td><p>12</p><p>13</table>", "| Ann | 12 13 |"),
        ("<table><tr><td colspan=2>x<td rowspan=2>y<tr><td>1<td>2|3</table>", "| x | | y |\n| 1 | 2\\|3 | y |"),
        ("<table><tr><td>Menu<td><table><tr><td>1<td>2</table></table>", "Menu\n| 1 | 2 |"),
        ("<ol start=4><li>a<li value=9>b<li>c</ol>", "  4. a\n  9. b\n  10. c"),
        ('a<p hidden>b</p><i style="color: red; DISPLAY : none">c</i><template>d</template>', "a"),
        ("<h3><button>Why?</button></h3><details><summary>How?</summary>So.</details>", "### Why?\n\nHow?\nSo."),
        ('<base href="/b/"><a href="c d"><img alt="Logo"></a>', "Logo <http://shop.example/b/c%20d>"),
        ('<div style="display:flex"><span>Qty 2</span><span>15.00</span></div>', "Qty 2 15.00"),
        ('<p style="display: inline-grid">2<b>-15</b><b>Tea</b>', "2 -15 Tea"),
        ('<p class="row d-flex"><b>2</b><b>5</b>', "2 5"),
        ('2<span style="display:block">15</span>', "2 15"),
        ("<span>Qty 2</span><!-- --><span><b>15.00</b></span> 10<sup>2</sup>5", "Qty 2 15.00 10^2 5"),
        ("<table><tr><td><span>12</span><span>15</span><td>3</table>", "| 12 15 | 3 |"),
        ("<p>12</p><p>15</p>", "12\n\n15"),
        ('<p style="display:flex"><span>$</span><span>19</span><span>.99</span>', "$19.99"),
        ('<p style="display:flex"><span>19</span><span>.</span><span>99</span>', "19.99"),
        ("<span>19</span><span>.99</span> <b>1</b>0 1<!-- -->2 <b>12</b><i>3</i>", "19.99 10 12 123"),
        ("<span>4</span><span>2</span>", "42"),
        ("<select><option>1L $19<option selected>2L $29</select>", "[Options: 1L $19; 2L $29 (selected)]"),
        ("<select><optgroup label=Tea><option disabled>1L<option hidden>x</select>", "[Options: Tea: 1L (disabled)]"),
        ("Qty<input value=3><input><textarea>No\nnuts</textarea>", "Qty [Field: 3] [Field: No nuts]"),
        ("<input type=radio checked>a<input type=checkbox>b<input type=submit value=Buy>", "[x] a [ ] b Buy"),
        ("a<input type=HIDDEN value=1><input type=password value=2>", "a"),
        ('<img src="c.png" alt="Prices">', "[Image: Prices <http://shop.example/a/c.png>]"),
        ('<img src="data:," data-src="/c">', "[Image <http://shop.example/c>]"),
        ('<figure><img alt="" srcset="/c 1x, /d 2x"></figure>', "[Image <http://shop.example/c>]"),
        ('a<img src=b alt=""><img src=c width=1 height=1><img src=d width=16 height=16 alt=Yes>', "a Yes"),
        ('<a href="javascript:go()">a</a> <a href="#top">b</a>', "a b"),
        ('<meta http-equiv="Refresh" content="0; URL=new">', "[The page leads on to http://shop.example/a/new]"),
    ],
)
def test_a_page_says_what_a_browser_shows(html, text):
    assert read(html) == text


def test_addresses_that_would_crowd_out_the_article_go_to_the_end():
    html = "".join(f'<p>Sentence {n} of the article <a href="/{"x" * 100}{n}">cites</a> a source.' for n in range(9))
    text = read(html, room=600)
    assert "Sentence 8 of the article cites [L9] a source." in text[:600]
    assert text.endswith(f"\n[L9] http://shop.example/{'x' * 100}8")


def test_a_long_table_is_cut_between_rows():
    text = read("<table>" + "<tr><td>Tea<td>1500" * 99)
    *rows, mark, _ = clip(text, 308, "the limit", keep_start=True).split("\n")
    assert rows == ["| Tea | 1500 |"] * 20 and mark.startswith(f"[{len(text) - 299} characters cut")


def test_a_page_that_scripts_fill_is_told_from_one_that_only_has_some():
    shell = '<title>App</title><script src="a.js"></script><body><noscript>Enable JavaScript.</noscript><div id=root>'
    assert pages.read(shell, "http://a/", 999) == ("App", True)
    assert "needs a browser" in read(shell + "Loading…")
    assert "browser" not in read(shell + "<p>Some real text. " * 20)
    assert "A post" in read(shell + f"<noscript>{'<p>A post of the forum.' * 20}</noscript>")


_PIECES = ["<", ">", "<![", "</", "<a href=", "//[", '"', "&#", "9" * 12, "x", "\ufdd07\ufdd1", "&#xfdd0;7&#xfdd1;"]
_TAGS = ["<table>", "<tr>", "<td colspan=", "<td rowspan=0>", "<ol start=", "<ul>", "<li>", "<sup>", "<h1>", "<button>"]
_FIELDS = ["<select>", "<option>", "<optgroup label>", "<input type>", "<img src=", "<p class=flex>"]


@given(st.lists(st.sampled_from(_PIECES + _TAGS + _FIELDS)))
def test_no_markup_breaks_the_reader(pieces):
    assert read("<p>start</p>" + "".join(pieces)).startswith("start")
