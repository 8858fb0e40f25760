"""A real repository that stands for the user's, driven by plain git and not by okstra's."""

import os
import subprocess

from okstra.git.repository import Repository


class Checkout:
    def __init__(self, top):
        self.top = top

    @classmethod
    def in_own_home(cls, folder, monkeypatch):
        for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_", "EMAIL"))]:
            monkeypatch.delenv(name)
        (folder / "home").mkdir(exist_ok=True)
        (folder / "home/.gitconfig").write_text("[user]\nname = Ada\nemail = ada@example.org\n")
        monkeypatch.setenv("HOME", str(folder / "home"))
        monkeypatch.setenv("OKSTRA_HOME", str(folder / "home/.okstra"))
        monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        return cls.create(folder / "project", {"a.txt": "a\n", ".gitignore": ".env\nbuild/\n"})

    @classmethod
    def create(cls, top, files):
        top.mkdir(parents=True, exist_ok=True)
        checkout = cls(top)
        checkout.git("init", "--initial-branch=main")
        checkout.commit(files)
        return checkout

    @property
    def repo(self):
        return Repository.of(self.top)

    @property
    def head(self):
        return self.git("rev-parse", "HEAD")

    def git(self, *arguments, check=True):
        done = subprocess.run(["git", *map(str, arguments)], cwd=self.top, capture_output=True)
        assert not (check and done.returncode), done.stderr
        return os.fsdecode(done.stdout).removesuffix("\n")

    def write(self, files):
        for name, text in files.items():
            (self.top / name).parent.mkdir(parents=True, exist_ok=True)
            (self.top / name).write_text(text)

    def read(self, name):
        return (self.top / name).read_text()

    def commit(self, files, message="work"):
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "-m", message)
        return self.head

    def commit_aside(self, branch, files, start="main"):
        self.git("switch", "--create", branch, start)
        commit = self.commit(files, branch)
        self.git("switch", "main")
        return commit

    def add_submodule(self, path, other):
        allowed = ("-c", "protocol.file.allow=always")
        self.git(*allowed, "submodule", "add", other.top, path)
        self.git(*allowed, "submodule", "update", "--init", "--recursive")
        return self.commit({})

    def add_hooks(self, *names):
        """Each fails, and leaves a file that says that it ran."""
        for name in names:
            self.write({f".git/hooks/{name}": f"#!/bin/sh\ntouch '{self.top}/../ran'\nexit 1\n"})
            (self.top / ".git/hooks" / name).chmod(0o755)

    def state(self):
        """All that okstra must leave as it was."""
        paths = [p for p in self.top.rglob("*") if ".git" not in p.parts and p.is_file()]
        paths += [self.top / ".git" / name for name in ("index", "HEAD", "config")]
        refs = self.git("for-each-ref").split("\n")
        return (
            {path: path.read_bytes() for path in [*paths, self.top.parent / "home/.gitconfig"]},
            [ref for ref in refs if "refs/heads/okstra/" not in ref],
            self.git("stash", "list"),
        )
