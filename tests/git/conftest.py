import pytest

from tests.git.checkout import Checkout


@pytest.fixture
def user(tmp_path, monkeypatch):
    """A user's checkout with one commit, and a home of its own."""
    return Checkout.in_own_home(tmp_path.resolve(), monkeypatch)
