import pytest


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A project that all examples of a module share."""
    root = tmp_path_factory.mktemp("project")
    (root / ".okstra").mkdir()
    (root / "brief.md").write_text("Why?")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OKSTRA_HOME", str(tmp_path_factory.mktemp("home")))
        yield root
