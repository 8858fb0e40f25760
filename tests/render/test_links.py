import pytest

from okstra.render.links import Links, web_url
from tests.review.report.samples import RUN_DIR, report


@pytest.mark.parametrize(
    ("path", "address"),
    [
        (f"{RUN_DIR}/logs/a b.log", "../logs/a%20b.log"),
        ("src/(x)#.py", "../../../../../../../src/%28x%29%23.py"),
        ("javascript:alert", "../../../../../../../javascript%3Aalert"),
        ("/etc/passwd", None),
        ("//example.org/x", None),
        ("src/../../secret", None),
    ],
)
def test_a_link_stays_inside_the_project(path, address):
    assert Links(report().meta).file(path) == address


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("https://example.org/a?b=1#c", "https://example.org/a?b=1#c"),
        ('http://example.org/)"<b>', "http://example.org/%29%22%3Cb%3E"),
        ("https://example.org/%20%zz#a#b", "https://example.org/%20%25zz#a%23b"),
        ("javascript:alert(1)//https://example.org", None),
        ("https://example.org/\n# Heading", None),
        ("file:///etc/passwd", None),
        (None, None),
    ],
)
def test_only_web_addresses_are_help(url, address):
    assert web_url(url) == address
