import os

import pytest

from okstra.contracts.findings import Citation
from okstra.review.citations import CitationChecker

CODE = (
    "\ufeffimport gateway\r\n"
    + "\r\n" * 18
    + "def pay(card):\r\n    charge(card,\r\n           retry=True)\r\n"
)


@pytest.mark.parametrize(
    ("path", "line", "quote", "found_at", "fault"),
    [
        ("pay.py", 21, "charge(card,", 21, None),
        ("./pay.py", 18, "`charge(card, retry=True)`", 21, None),
        ("pay.py", 20, "def pay(...): ... retry=True", 20, None),
        ("pay.py", None, "retry=True", 22, None),
        ("pay.py", 1, "import gateway", 1, None),
        ("pay.py", 22, None, 22, None),
        ("pay.py", 2, "charge(card,", 2, "no-quote"),
        ("pay.py", 21, "refund(card)", 21, "no-quote"),
        ("pay.py", 23, None, 23, "no-such-line"),
        ("pay.py", 900, "charge", 900, "no-such-line"),
        ("gone.py", 1, None, 1, "no-such-file"),
        ("pipe", 1, None, 1, "no-such-file"),
        ("../secret", 1, "key", 1, "outside-project"),
        ("link", 1, "key", 1, "outside-project"),
        (".git/config", 1, None, 1, "outside-project"),
    ],
)
def test_a_citation_holds_only_inside_the_project_and_near_its_line(
    tmp_path, path, line, quote, found_at, fault
):
    root = tmp_path / "project"
    root.mkdir()
    (root / "pay.py").write_bytes(CODE.encode())
    (tmp_path / "secret").write_text("key")
    (root / "link").symlink_to(tmp_path / "secret")
    os.mkfifo(root / "pipe")

    checked = CitationChecker(root).check(Citation(path=path, line=line, quote=quote))

    assert (checked.verified, checked.line, checked.fault) == (fault is None, found_at, fault)
    assert (checked.excerpt is not None) == (fault in (None, "no-quote"))


@pytest.mark.parametrize(
    ("path", "quote", "holds"),
    [
        ("b/menu.py", "price = 3", True),
        ("menu.py", 'name = "café crème"', True),
        ("menu.py", 'name = "caf\ufffd cr\ufffdme"', True),
        ("menu.py", '+name = "café crème"\n+price = 3', True),
        ("menu.py", 'name = "thé crème"', False),
        ("menu.py", "-price = 2\n+price = 3", True),
        ("menu.py", "-price = 3", False),
        ("menu.py", "n...e", False),
        ("menu.py", "...", False),
        ("c/menu.py", "price = 3", False),
    ],
)
def test_a_quote_as_it_is_copied_from_a_diff_or_a_latin_1_file(tmp_path, path, quote, holds):
    (tmp_path / "menu.py").write_text('name = "café crème"\nprice = 3\n', "latin-1")

    checked = CitationChecker(tmp_path).check(Citation(path=path, line=1, quote=quote))

    assert checked.verified == holds
