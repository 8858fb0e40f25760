"""Which forge is meant, and which token may go there. Nothing here opens a connection."""

import json

import pytest

from okstra.forge.http import rate_limit
from okstra.forge.settings import Remote, choose_settings, find_settings, number_of_job
from okstra.util.errors import BadInput

TOKENS = {"GITHUB_TOKEN": "hub", "GH_ENTERPRISE_TOKEN": "enterprise", "GITLAB_TOKEN": "lab"}
LOGINS = {("github", "hub.test"): "of-gh", ("gitlab", "lab.test"): "of-glab"}


def choose(url, **env):
    return choose_settings(
        TOKENS | env, [Remote.parse("origin", url)], lambda *key: LOGINS.get(key)
    )


@pytest.mark.parametrize(
    ("url", "env", "api_url", "token"),
    [
        ("git@github.com:a/b.git", {}, "https://api.github.com", "hub"),
        ("ssh://git@ssh.github.com:443/a/b", {}, "https://api.github.com", "hub"),
        (
            "https://me:pw@GitHub.com/a/b/",
            {"GITLAB_HOST": "x.test"},
            "https://api.github.com",
            "hub",
        ),
        ("https://gitlab.com/a/b.git", {}, "https://gitlab.com/api/v4", "lab"),
        (
            "https://gitlab.com/a/b.git",
            {"GITLAB_HOST": "x.test"},
            "https://gitlab.com/api/v4",
            None,
        ),
        ("git@x.test:a/b", {"GITLAB_HOST": "http://x.test:81"}, "http://x.test:81/api/v4", "lab"),
        ("git@x.test:a/b", {"GH_HOST": "x.test"}, "https://x.test/api/v3", "enterprise"),
        ("git@hub.test:a/b", {}, "https://hub.test/api/v3", "of-gh"),
        ("git@lab.test:a/b", {}, "https://lab.test/api/v4", "of-glab"),
        ("git@x.test:a/b", {"GITHUB_API_URL": "https://y.test/\r\n"}, "https://y.test", "hub"),
    ],
)
def test_a_token_goes_only_to_the_host_that_it_belongs_to(url, env, api_url, token):
    settings = choose(url, **env)

    assert (settings.api_url, settings.token, settings.project) == (api_url, token, "a/b")


@pytest.mark.parametrize(
    ("url", "env", "message"),
    [
        ("https://github.com.x.test/a/b", {}, "not known to be GitHub or GitLab"),
        ("https://github.com@x.test/a/b", {}, "not known to be GitHub or GitLab"),
        ("/srv/shop.git", {}, "no git remote of this project is on"),
        ("git@github.com:a/../../b", {}, "the repository is unknown"),
        ("git@github.com:a/b", {"GITHUB_TOKEN": "two words"}, "GITHUB_TOKEN is no token"),
        ("git@github.com:a/b", {"GITHUB_API_URL": "ftp://x.test"}, "must be a plain address"),
    ],
)
def test_settings_that_are_in_doubt_are_refused(url, env, message):
    with pytest.raises(BadInput, match=message):
        choose(url, **env)


def test_a_cli_is_asked_for_its_own_login_and_upstream_comes_first(shop):
    project = shop.project
    # Like the real one, it prefers the variable, whatever host it is asked about.
    project.install("glab", 'echo "${GITLAB_TOKEN:-login$4}"')
    shop.git("remote", "add", "origin", "git@lab.test:me/b.git")
    shop.git("remote", "add", "upstream", "git@lab.test:group/sub/b.git")

    found = find_settings(project.root, project.env | TOKENS)

    assert (found.remote, found.project) == ("upstream", "group/sub/b")
    assert found.token == "login--host=lab.test"


@pytest.mark.parametrize(
    ("event", "number"),
    [
        ({"pull_request": {"number": 7}}, 7),
        ({"issue": {"number": 7, "pull_request": {}}}, 7),
        ({"issue": {"number": 7}}, None),
        ({"workflow_run": {"pull_requests": [{"number": 7}]}}, 7),
        ({"ref": "refs/heads/main"}, None),
    ],
)
def test_the_event_file_names_the_request(tmp_path, event, number):
    (path := tmp_path / "event.json").write_text(json.dumps(event), "utf-8-sig")

    assert number_of_job("github", {"GITHUB_EVENT_PATH": str(path)}) == number


@pytest.mark.parametrize(
    ("status", "headers", "seconds"),
    [
        (403, {}, None),
        (403, {"x-ratelimit-remaining": "9", "x-ratelimit-reset": "1030"}, None),
        (403, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1030"}, 31),
        (429, {"ratelimit-remaining": "0", "ratelimit-reset": "900"}, 1),
        (429, {"retry-after": "Thu, 01 Jan 1970 00:17:00 GMT"}, 20),
        (429, {"retry-after": "soon"}, 60),
    ],
)
def test_how_long_a_rate_limit_lasts(status, headers, seconds):
    assert rate_limit(status, headers, "Forbidden", now=1000) == seconds
