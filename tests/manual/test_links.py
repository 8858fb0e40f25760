from urllib.parse import unquote, urlsplit

import pytest

from tests.manual.pages import anchors_of, links_of
from tests.support import REPOSITORY

DOCS = REPOSITORY / "docs"
PAGES = sorted(DOCS.rglob("*.md"))


def local_links(page):
    for link in links_of(page):
        parts = urlsplit(link)
        if not parts.scheme:
            target = (page.parent / unquote(parts.path)).resolve() if parts.path else page
            yield link, target, unquote(parts.fragment)


def broken_links(page):
    return [
        link
        for link, target, anchor in local_links(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.relative_to(REPOSITORY)}: {link}"
        for page in (REPOSITORY / "README.md", *PAGES)
        for link in broken_links(page)
    ]

    assert not broken, "\n".join(broken)


@pytest.mark.parametrize(
    ("link", "is_broken"),
    [
        ("#a-runs-wait---any", False),
        ("page.md#twice-1", False),
        ("page.md#twice-2", True),
        ("#comment", True),
        ("gone.md", True),
    ],
)
def test_a_broken_link_is_noticed(tmp_path, link, is_broken):
    page = tmp_path / "page.md"
    headings = "# A run's `wait --any`\n## Twice\n## Twice\n```sh\n# comment\n```\n"
    page.write_text(f"{headings}\n| Page |\n|---|\n| [it]({link}) |\n")

    assert broken_links(page) == [link] * is_broken


def test_the_index_lists_every_page():
    index = DOCS / "README.md"
    listed = {target for _, target, _ in local_links(index)}

    assert [page.name for page in PAGES if page not in {index, *listed}] == []
