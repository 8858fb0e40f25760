"""A real Python in a worktree, with the project installed in each of the editable ways."""

import os
import subprocess
import sys
import venv

import pytest

from okstra.git import worktrees
from okstra.git.redirect import Redirect, keeping_redirect
from okstra.git.repository import Repository

FINDER = """
import importlib.util, os, sys

class Finder:
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        for file in (f"{{SOURCES}}/{{name}}/__init__.py", f"{{SOURCES}}/{{name}}.py"):
            if path is None and os.path.exists(file):
                return importlib.util.spec_from_file_location(name, file)

SOURCES = {sources!r}
sys.meta_path.{place}
"""
PROBE = """
import importlib.util, pkgutil, subprocess, sys
import shop, shop.new, shop._version, library
child = subprocess.check_output([sys.executable, "-c", "import shop; print(shop.WHERE)"], text=True)
print(shop.WHERE, child.strip(), shop._version.NUMBER)
print(*[name for name in ("gone", "shop.gone", "draft") if importlib.util.find_spec(name)])
print(*[module.name for module in pkgutil.iter_modules(shop.__path__)])
"""


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


class Install:
    """A checkout with a virtual environment inside, and a worktree whose code differs from it."""

    def __init__(self, folder, layout="src"):
        self.checkout, self.worktree = folder.resolve() / "checkout", folder.resolve() / "worktree"
        self.sources, self.env = self.checkout / layout, {"PATH": os.environ["PATH"]}
        write(self.checkout / ".gitignore", "_version.py\n__pycache__/\n*.egg-info/\n/build/\n")
        write(self.sources / "shop/__init__.py", "WHERE = 'checkout'")
        for name in ("gone.py", "shop/gone.py"):
            write(self.sources / name)
        identity = ["-c", "user.name=U", "-c", "user.email=u@example.com"]
        for words in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Start"]):
            subprocess.run(["git", *words], cwd=self.checkout, check=True)
        write(self.sources / "shop/_version.py", "NUMBER = 7")
        for name in ("draft/__init__.py", "draft/__pycache__/old.pyc"):
            write(self.sources / name)
        venv.create(self.checkout / ".venv", symlinks=True)
        [self.site] = self.checkout.glob(".venv/lib/*/site-packages")
        write(self.site / "library.py")
        self.repo = Repository.of(self.checkout)
        worktrees.ensure(self.repo, self.worktree, None, self.repo.head())
        write(self.worktree / layout / "shop/__init__.py", "WHERE = 'worktree'")
        write(self.worktree / layout / "shop/new.py")
        for name in ("gone.py", "shop/gone.py"):
            (self.worktree / layout / name).unlink()

    def by_pth(self):
        write(self.site / "shop.pth", str(self.sources))

    def by_pythonpath(self):
        (link := self.checkout.with_name("link")).symlink_to(self.sources)
        self.env["PYTHONPATH"] = str(link)

    def by_last_finder(self, place="append(Finder)"):
        write(self.site / "shop_finder.py", FINDER.format(sources=str(self.sources), place=place))
        write(self.site / "shop.pth", "import shop_finder")

    def by_first_finder(self):
        self.by_last_finder("insert(0, Finder())")

    def by_links(self):
        for name in ("shop/__init__.py", "shop/gone.py", "gone.py"):
            (link := self.checkout / "build/editable" / name).parent.mkdir(
                parents=True, exist_ok=True
            )
            link.symlink_to(self.sources / name)
        write(self.site / "shop.pth", str(self.checkout / "build/editable"))

    def python(self, code):
        self.redirect = Redirect(self.repo, self.worktree)
        done = subprocess.run(
            [self.checkout / ".venv/bin/python", "-c", code],
            cwd=self.worktree.parent,
            env=self.env | self.redirect.variables(self.env, is_agent=False),
            capture_output=True,
            text=True,
        )
        assert done.stderr == ""
        return done.stdout.splitlines()


@pytest.mark.parametrize("layout", ["src", "."])
@pytest.mark.parametrize("way", ["pth", "pythonpath", "last_finder", "first_finder", "links"])
def test_python_imports_the_worktree_and_only_generated_files_of_the_checkout(
    tmp_path, way, layout
):
    install = Install(tmp_path, layout)
    getattr(install, f"by_{way}")()

    assert install.python(PROBE) == ["worktree worktree 7", "", "new"]
    assert "shop/_version.py" in install.redirect.notes()[0]
    assert not (install.sources / "shop/__pycache__").exists()


def test_a_legacy_install_keeps_its_metadata(tmp_path):
    install = Install(tmp_path)
    write(install.site / "easy-install.pth", str(install.sources))
    write(install.sources / "shop.egg-info/PKG-INFO", "Name: shop\nVersion: 7\n")

    assert install.python(PROBE)[:2] == ["worktree worktree 7", ""]
    assert install.python("import importlib.metadata as m; print(m.version('shop'))") == ["7"]


def test_the_users_own_sitecustomize_still_runs(tmp_path):
    install = Install(tmp_path)
    write(tmp_path / "own/sitecustomize.py", "print('ran'); MARK = 'own'")
    install.env["PYTHONPATH"] = str(tmp_path / "own")

    assert install.python("import sitecustomize; print(sitecustomize.MARK)") == ["ran", "own"]


def test_a_path_that_the_code_adds_is_redirected_too(tmp_path):
    install = Install(tmp_path)
    code = f"import sys; sys.path.append({str(install.sources)!r}); import shop; print(shop.WHERE)"

    assert install.python(code) == ["worktree"]


@pytest.mark.parametrize(
    "start", ["PYTHONPATH=tests", 'PYTHONPATH="$SOURCES"', "export PYTHONPATH=.:$PYTHONPATH;"]
)
def test_a_check_that_sets_its_own_pythonpath_is_redirected_too(tmp_path, start):
    install = Install(tmp_path)
    install.by_pth()
    python = install.checkout / ".venv/bin/python"
    command = f"{start} {python} -c 'import shop; print(shop.WHERE, \" PYTHONPATH=x\")'"
    env = Redirect(install.repo, install.worktree).variables({}, is_agent=False)

    said = subprocess.check_output(
        ["/bin/sh", "-c", keeping_redirect(command)],
        cwd=install.worktree,
        env=env | {"SOURCES": str(install.sources)},
    )

    assert said.split() == [b"worktree", b"PYTHONPATH=x"]


def test_a_library_that_git_does_not_track_stays_where_it_is(tmp_path):
    install = Install(tmp_path)
    write(install.checkout / "vendor/other/other.py", "print('found')")
    write(install.site / "other.pth", str(install.checkout / "vendor/other"))

    assert install.python("import other") == ["found"]


def test_an_install_of_the_main_checkout_is_redirected_from_a_linked_worktree(tmp_path):
    install = Install(tmp_path)
    install.by_pth()
    linked = install.checkout / ".worktrees/feature"
    subprocess.run(["git", "worktree", "add", "-q", linked], cwd=install.checkout, check=True)
    install.repo = Repository.of(linked)

    assert install.python("import shop; print(shop.WHERE)") == ["worktree"]


@pytest.mark.parametrize("is_agent", [False, True])
def test_a_check_finds_the_worktrees_programs_first_and_an_agent_does_not(tmp_path, is_agent):
    install = Install(tmp_path)
    env = {"PATH": f"{install.sources}:{install.checkout}/.venv/bin:{sys.prefix}"}

    path = (env | Redirect(install.repo, install.worktree).variables(env, is_agent=is_agent))[
        "PATH"
    ]

    assert path == (env["PATH"] if is_agent else f"{install.worktree}/src:{env['PATH']}")
