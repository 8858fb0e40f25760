"""Finding the forge that a project lives on, and the token that belongs to that forge.

A repository's remote may name any host. So a token from a variable goes only to github.com, to
gitlab.com, or to the host that another variable names. Any other host needs a login of its own.
"""

import re
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from okstra.contracts import documents
from okstra.contracts.pull_requests import ForgeName
from okstra.git.command import git
from okstra.process.timed import run_timed
from okstra.util import forge_tokens, log
from okstra.util.errors import BadInput
from okstra.util.text import quoted

_SCP_LIKE = re.compile(r"(?:[^@/]+@)?([^:/]+):(.*)")
_PROJECT = re.compile(r"(?!.*(?:^|/)\.+(?:/|$))[\w.+-]+(?:/[\w.+-]+)*", re.ASCII)
_SSH_HOSTS = {"ssh.github.com": "github.com", "altssh.gitlab.com": "gitlab.com"}
_PREFERRED_REMOTES = ("upstream", "origin")
"""In a fork's clone, the pull requests are those of `upstream`."""
_LOGIN_SECONDS = 20
_GITLAB_PROJECT = (
    # In a fork's pipeline, the merge request is in another project than the pipeline.
    "CI_MERGE_REQUEST_PROJECT_ID",
    "CI_MERGE_REQUEST_PROJECT_PATH",
    "CI_PROJECT_ID",
    "CI_PROJECT_PATH",
)

Env = Mapping[str, str]
Login = Callable[[ForgeName, str], str | None]
"""Returns the token that `gh` or `glab` has for a host."""


class Remote(NamedTuple):
    """A git remote. One that is a local folder has no host."""

    name: str
    host: str = ""
    project: str = ""

    @classmethod
    def parse(cls, name: str, url: str) -> "Remote":
        host = path = ""
        if "://" in url:
            with log.suppress(ValueError):
                parts = urlsplit(url)
                # The port of ssh says nothing about that of the API.
                port = f":{parts.port}" if parts.scheme == "https" and parts.port else ""
                host, path = f"{parts.hostname or ''}{port}".removesuffix(":443"), parts.path
        elif match := _SCP_LIKE.fullmatch(url):
            host, path = match[1].lower(), match[2]
        project = path.strip("/").removesuffix(".git")
        return cls(name, _SSH_HOSTS.get(host, host), project) if host else cls(name)


@dataclass(frozen=True, slots=True)
class ForgeSettings:
    """Where a project's pull requests are, and how to log in there."""

    forge: ForgeName
    api_url: str
    project: str
    remote: str | None
    """The git remote to fetch from."""
    token: str | None = field(repr=False)
    token_source: str
    """The variable or the CLI that the token is from or, if there is none, the variable to set."""

    def require_token(self) -> None:
        if self.token:
            return
        cli, needs = {
            "github": ("gh", "may write to pull requests"),
            "gitlab": ("glab", "has the `api` scope (CI_JOB_TOKEN cannot post)"),
        }[self.forge]
        raise BadInput(
            f"there is no token for {self.api_url}. Set {self.token_source} to one that {needs}, "
            f"or log in with `{cli} auth login`"
        )


class _Server(NamedTuple):
    forge: ForgeName
    host: str
    api_url: str
    variables: Sequence[str]
    """The variables whose token belongs to this server."""


def find_settings(root: Path, env: Env) -> ForgeSettings:
    settings = choose_settings(env, _remotes(root), lambda forge, host: _login(forge, host, env))
    log.hide([settings.token or ""])
    return settings


def choose_settings(env: Env, remotes: Sequence[Remote], login: Login) -> ForgeSettings:
    """Choose the forge from a CI job's variables, or else from the first remote on a known one."""
    env = {name: value.strip() for name, value in env.items() if value.strip()}
    if server := _server_of_job(env):
        host = server.host
        remotes = sorted(remotes, key=lambda remote: remote.host != host)
    else:
        server, remotes = _server_of_remotes(env, remotes, login)
    names = {"github": ["GITHUB_REPOSITORY"], "gitlab": _GITLAB_PROJECT}[server.forge]
    given = (env[name] for name in names if name in env)
    project = next(given, "") or next((remote.project for remote in remotes if remote.host), "")
    if not _PROJECT.fullmatch(project):
        found = f"found {quoted(project)}" if project else "no git remote names it"
        raise BadInput(f"the repository is unknown: {found}. Set {names[-1]} to its owner/name")
    matching = [remote for remote in remotes if remote.project.lower() == project.lower()]
    remote = next((each.name for each in [*matching, *remotes]), None)
    return ForgeSettings(server.forge, server.api_url, project, remote, *_token(server, env, login))


def _server_of_job(env: Env) -> _Server | None:
    is_gitlab_job = "CI_API_V4_URL" in env and "GITHUB_REPOSITORY" not in env
    if "GITHUB_API_URL" in env and not is_gitlab_job:
        host, url = _address(env, "GITHUB_API_URL")
        own = () if host == "api.github.com" else forge_tokens.GITHUB_ENTERPRISE
        return _Server("github", host.removeprefix("api."), url, (*forge_tokens.GITHUB, *own))
    if "CI_API_V4_URL" in env:
        return _Server("gitlab", *_address(env, "CI_API_V4_URL"), forge_tokens.GITLAB)
    return None


def _server_of_remotes(
    env: Env, remotes: Sequence[Remote], login: Login
) -> tuple[_Server, list[Remote]]:
    hosted = [remote for remote in remotes if remote.host]
    for remote in hosted:
        if server := _server_at(remote.host, env, login):
            return server, [remote]
    if not hosted:
        raise BadInput(
            "no git remote of this project is on GitHub or GitLab. Add one, or set GITHUB_API_URL "
            "and GITHUB_REPOSITORY, or CI_API_V4_URL and CI_PROJECT_PATH"
        )
    name, host, _ = hosted[0]
    raise BadInput(
        f"the remote {name} is on {quoted(host)}, which is not known to be GitHub or GitLab, so it "
        "was sent no token. Log in to it with `gh auth login` or `glab auth login`, or give its "
        "API's address in GITHUB_API_URL or CI_API_V4_URL"
    )


def _server_at(host: str, env: Env, login: Login) -> _Server | None:
    if host == "github.com":
        return _Server("github", host, "https://api.github.com", forge_tokens.GITHUB)
    is_hosted_by_github = host.endswith(".ghe.com")
    enterprise = f"https://api.{host}" if is_hosted_by_github else f"https://{host}/api/v3"
    if "GH_HOST" in env and host == _address(env, "GH_HOST")[0]:
        variables = forge_tokens.GITHUB if is_hosted_by_github else forge_tokens.GITHUB_ENTERPRISE
        return _Server("github", host, enterprise, variables)
    named = next((name for name in ("GITLAB_HOST", "GL_HOST", "GITLAB_URI") if name in env), None)
    gitlab_host, url = _address(env, named) if named else ("gitlab.com", "https://gitlab.com")
    if host in (gitlab_host, urlsplit(url).hostname):
        return _Server("gitlab", gitlab_host, f"{url}/api/v4", forge_tokens.GITLAB)
    if host == "gitlab.com" or login("gitlab", host):
        return _Server("gitlab", host, f"https://{host}/api/v4", ())
    return _Server("github", host, enterprise, ()) if login("github", host) else None


def _address(env: Env, name: str) -> tuple[str, str]:
    """Return the host and the URL that a variable holds. A bare host means https."""
    url = env[name] if "://" in env[name] else f"https://{env[name]}"
    with log.suppress(ValueError):
        parts = urlsplit(url)
        is_plain = not (parts.query or parts.fragment or "@" in parts.netloc or parts.port == 0)
        if parts.scheme in ("http", "https") and parts.hostname and is_plain:
            return parts.netloc.lower(), url.rstrip("/")
    # The value is not shown, since it may hold a password.
    raise BadInput(f"{name} must be a plain address, such as https://forge.example.com/api")


def _token(server: _Server, env: Env, login: Login) -> tuple[str | None, str]:
    if source := next((name for name in server.variables if name in env), None):
        token = env[source]
    elif token := login(server.forge, server.host) or "":
        source = "gh's login" if server.forge == "github" else "glab's login"
    else:
        return None, next(iter(server.variables), f"GITLAB_HOST to {server.host} and GITLAB_TOKEN")
    if not re.fullmatch("[!-~]+", token):
        raise BadInput(f"{source} is no token: it has a space or a character that is not ASCII")
    return token, source


def _login(forge: ForgeName, host: str, env: Env) -> str | None:
    """Ask `gh` or `glab` for its token for a host.

    The tokens' variables are removed first, or it would answer with their token for any host.
    """
    argv = {
        "github": ["gh", "auth", "token", f"--hostname={host}"],
        "gitlab": ["glab", "config", "get", "token", f"--host={host}"],
    }[forge]
    quiet = {"GH_NO_UPDATE_NOTIFIER": "1", "GLAB_CHECK_UPDATE": "false"}
    with log.suppress(OSError, subprocess.TimeoutExpired):
        bare = forge_tokens.without_forge_tokens(env) | quiet
        done = run_timed(argv, cwd=Path("/"), env=bare, timeout=_LOGIN_SECONDS)
        return None if done.returncode else done.stdout.decode(errors="replace").strip() or None
    return None


def _remotes(root: Path) -> list[Remote]:
    """List the remotes, the likeliest first: each as it is written, and as git rewrites it."""
    names = git(root, "remote").split()
    names.sort(key=lambda n: _PREFERRED_REMOTES.index(n) if n in _PREFERRED_REMOTES else 2)
    return [
        Remote.parse(name, url)
        for name in names
        for url in (
            git(root, "config", "--default=", "--get", f"remote.{name}.url"),
            git(root, "remote", "get-url", "--", name),
        )
    ]


def number_of_job(forge: ForgeName, env: Env) -> int | None:
    """Return the number of the pull request that this CI job runs for, if it runs for one."""
    if forge == "gitlab":
        iid = env.get("CI_MERGE_REQUEST_IID", "").strip()
        if iid and not re.fullmatch("[0-9]{1,12}", iid):
            raise BadInput(f"CI_MERGE_REQUEST_IID: found {quoted(iid)}, expected a number")
        return int(iid) if iid else None
    if path := env.get("GITHUB_EVENT_PATH"):
        source = f"{path} (GITHUB_EVENT_PATH)"
        match documents.parse_json_object(documents.read_file(Path(path)), source).value:
            case (
                {"pull_request": {"number": int(number)}}
                | {"issue": {"number": int(number), "pull_request": _}}
                | {"workflow_run": {"pull_requests": [{"number": int(number)}]}}
            ):
                return number
    ref = re.fullmatch("refs/pull/([0-9]{1,12})/(?:merge|head)", env.get("GITHUB_REF", ""))
    return int(ref[1]) if ref else None
