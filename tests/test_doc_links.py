"""Every relative link in the Markdown files leads to a file, and to a heading if it names one."""

import re
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt
from projects import REPOSITORY

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/**/*.md")])


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    for block in tokens(page):
        for token in block.children or ():
            if token.type == "link_open":
                yield token.attrs["href"]
            elif token.type == "image":
                yield token.attrs["src"]


def anchors(page):
    """As GitHub makes them: lower case, no punctuation, and a hyphen for each space."""
    blocks = tokens(page)
    for index, block in enumerate(blocks):
        if block.type == "heading_open":
            title = "".join(token.content for token in blocks[index + 1].children)
            yield re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")


def broken_links(page):
    for link in links(page):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        if not target.exists() or (url.fragment and unquote(url.fragment) not in anchors(target)):
            yield link


def test_every_link_resolves():
    assert REPOSITORY / "docs/tutorial.md" in PAGES
    assert [f"{page.name}: {link}" for page in PAGES for link in broken_links(page)] == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "a.md"
    page.write_text(
        "# The `gate.json` 文件\n\n[a](#the-gatejson-文件) [b](a.md#gone) ![c](gone.png)\n\n"
        "| x |\n|---|\n| [d](gone.md) |\n\n```\n[e](code.md)\n```\n",
        encoding="utf-8",
    )
    assert list(broken_links(page)) == ["a.md#gone", "gone.png", "gone.md"]
