import pytest

from okstra.git.exclusions import (
    Content,
    FileFacts,
    PathFilter,
    content_of,
    matches,
    select_files,
)

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 3"


@pytest.mark.parametrize(
    ("path", "old", "new", "content"),
    [
        ("logo.png", None, b"\x89PNG\0", Content.BINARY),
        ("blob", b"\0a", b"\0b", Content.BINARY),
        ("gone.bin", b"\0a", None, Content.BINARY),
        ("manual.pdf", b"%PDF-1.4", b"%PDF-1.4\n\0\xff", Content.BINARY),
        ("model.pt", None, POINTER, Content.IN_LFS),
        ("pay.py", b"x = 1", POINTER, Content.NOT_TEXT),
        ("x.js", None, b"/* \0\0\0\0 */ eval(process.argv[2]);", Content.TEXT),
        ("deploy", b"echo one", b"echo one \0 and two", Content.TEXT),
        ("deploy", b"echo one", "echo two".encode("utf-16"), Content.NOT_TEXT),
        ("deploy.ps1", None, "echo one".encode("utf-16-le"), Content.NOT_TEXT),
        ("keys.py", None, b"\0GITCRYPT\0abc", Content.ENCRYPTED),
    ],
)
def test_only_what_was_never_code_counts_as_binary(path, old, new, content):
    assert content_of(path, old, new) is content


@pytest.mark.parametrize(
    ("glob", "changed", "shown"),
    [
        ("src/", ["src/yarn.lock"], []),
        ("src/", ["src/logo.png"], []),
        ("*.js", ["app.js", "app.min.js"], ["app.js"]),
        ("*.lock", ["app.js", "src/yarn.lock"], ["src/yarn.lock"]),
        ("vendor/", ["app.js", "vendor/a.js"], ["vendor/a.js"]),
    ],
)
def test_a_path_brings_back_only_what_it_names(glob, changed, shown):
    kinds = {"src/logo.png": Content.BINARY}
    facts = [FileFacts(path, path, kinds.get(path, Content.TEXT)) for path in changed]

    files = select_files(facts, {}, PathFilter(include=[glob]))

    assert [file.path for file in files if not file.excluded] == shown


@pytest.mark.parametrize(
    ("glob", "matched"),
    [
        ("docs/*", ["docs/a.md", "docs/old/b.md"]),
        ("docs", ["docs/a.md", "docs/old/b.md", "web/docs/c.md"]),
        ("./docs", ["docs/a.md", "docs/old/b.md"]),
        ("docs/*.md", ["docs/a.md"]),
        ("b.md", ["docs/old/b.md"]),
        ("*.{py,js}", ["x.py"]),
        (".", ["docs/a.md", "docs/old/b.md", "web/docs/c.md", "x.py"]),
    ],
)
def test_a_glob_is_read_as_in_gitignore(glob, matched):
    paths = ["docs/a.md", "docs/old/b.md", "web/docs/c.md", "x.py"]

    assert [path for path in paths if matches([glob], path)] == matched
