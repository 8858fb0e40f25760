import base64
import hashlib
import html
import os
import re
import shutil
import subprocess

import pytest

from tests.review.report.samples import RENDERERS, eventful, saying

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
ATTACK = (
    "\"'></title></pre></code></svg>"
    "<script>document.documentElement.dataset.script = 1</script>"
    '<img src=x onerror="document.documentElement.dataset.image = 1">'
)

needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")


def loaded(page, folder):
    """The document as Chromium holds it once everything on it has run."""
    (folder / "report.html").write_text(page, "utf-8")
    argv = [
        CHROMIUM,
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
        f"--user-data-dir={folder / 'profile'}",
        "--dump-dom",
        (folder / "report.html").as_uri(),
    ]
    env = {**os.environ, "HOME": str(folder)}
    done = subprocess.run(argv, env=env, capture_output=True, check=True, timeout=90)
    return done.stdout.decode()


def attacks_that_ran(document):
    return set(re.findall(r"data-(\w+)", re.search("<html[^>]*>", document)[0]))


def without_policy(page):
    bare, count = re.subn('<meta http-equiv="Content-Security-Policy"[^>]*>', "", page)
    assert count == 1
    return bare


def with_escaping_broken(page):
    return page.replace("</main>", f"{ATTACK}</main>")


@needs_chromium
def test_a_workers_markup_stays_text_even_without_the_policy(tmp_path):
    document = loaded(without_policy(RENDERERS["html"](saying(ATTACK))), tmp_path)

    assert attacks_that_ran(document) == set()
    assert f"<h3>F-001: {html.escape(ATTACK, quote=False)}</h3>" in document


@needs_chromium
def test_the_attack_would_run_unescaped_and_then_only_the_policy_stops_it(tmp_path):
    page = with_escaping_broken(RENDERERS["html"](eventful()))

    assert attacks_that_ran(loaded(without_policy(page), tmp_path)) == {"script", "image"}
    assert attacks_that_ran(loaded(page, tmp_path)) == set()


def test_a_worker_adds_no_element():
    def elements(text):
        return re.findall(r"<(/?\w+)", RENDERERS["html"](saying(text)))

    assert elements(f"{ATTACK}\nx") == elements("x\nx")


def test_the_page_needs_only_its_own_style_sheet_which_the_policy_allows():
    page = RENDERERS["html"](eventful())

    style = re.search("(?s)<style>(.*)</style>", page)[1]
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    assert f"default-src 'none'; style-src 'sha256-{digest}';" in page
    assert not re.search(r"<script|<link| src=| style=|url\(|@import", page)


def test_every_link_within_the_page_has_one_target():
    page = RENDERERS["html"](eventful())

    ids = re.findall(' id="(.*?)"', page)
    assert len(ids) == len(set(ids))
    assert {"F-001", "matrix"} <= set(re.findall('href="#(.*?)"', page)) <= set(ids)


def test_the_matrix_the_timeline_and_the_cited_line():
    page = RENDERERS["html"](eventful())

    contested = re.search('(?s)id="matrix".*href="#F-002"(.*?)</tr>', page)[1]
    assert re.findall('title="(.*?)"', contested) == ["found it", "disagrees", "no vote", "no vote"]
    assert re.findall('<rect class="(.*?)"', page) == [
        *("analysis", "failed", "analysis", "failed", "reverify")
    ]
    assert '<mark data-line="41">        return charge(card, total)\n</mark>' in page
