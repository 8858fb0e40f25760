"""The help of every command, and what a user is told after mistyping one."""

import json
import pkgutil
import re
import shlex
import subprocess
import sys

import click
import pytest

from okstra.cli import commands, help_page, main, suggestions
from okstra.cli.command_classes import Command
from okstra.cli.command_table import SUMMARIES


def contexts(ctx):
    yield ctx
    if isinstance(group := ctx.command, click.Group):
        for name in group.list_commands(ctx):
            yield from contexts(click.Context(group.get_command(ctx, name), ctx, name))


ROOT = click.Context(main.okstra, info_name="okstra", **main.okstra.context_settings)
CONTEXTS = list(contexts(ROOT))
each_command = pytest.mark.parametrize("ctx", CONTEXTS, ids=lambda ctx: ctx.command_path)


@pytest.fixture
def okstra(capfd, monkeypatch, tmp_path):
    """Run a command in this process, and return its exit code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OKSTRA_HOME", str(tmp_path))
    return lambda line: (main._run(shlex.split(line)), *capfd.readouterr())


def parse(words):
    """Parse a command line as okstra does, without running it. Return the command's path."""
    ctx = main.okstra.make_context("okstra", list(words))
    while isinstance(group := ctx.command, click.Group):
        name, command, words = group.resolve_command(ctx, words)
        ctx = command.make_context(name, list(words), parent=ctx)
    assert ctx.args == []
    return ctx.command_path


def test_the_table_has_every_command():
    modules = {module.name for module in pkgutil.iter_modules(commands.__path__)}

    assert {name.replace("-", "_") for name in SUMMARIES} == modules


@each_command
def test_each_example_parses_as_its_own_command(ctx):
    assert ctx.command.examples
    for example in ctx.command.examples:
        line = re.search(r"okstra (?!--)([^|>)#]+)", example)[1]
        assert parse(shlex.split(line)).startswith(ctx.command_path)


@each_command
def test_each_parameter_is_explained_once(ctx):
    assert isinstance(ctx.command, Command)
    shown = [p for p in ctx.command.get_params(ctx) if not getattr(p, "hidden", False)]
    sections = help_page.parameter_sections(ctx.command, ctx)

    assert [p.name for p in shown if not re.fullmatch(r"\S+ .+\.", p.help or "")] == []
    assert sum(map(len, sections.values())) == len(shown)


def test_each_flag_that_a_section_or_a_guess_names_exists():
    def flags_of(ctx):
        return {flag for parameter in ctx.command.get_params(ctx) for flag in parameter.opts}

    for ctx in CONTEXTS:
        assert set(" ".join(ctx.command.sections.values()).split()) <= flags_of(ctx)
    named = " ".join([*help_page.SHARED_SECTIONS.values(), help_page.COMMON_FLAGS]).split()
    named += [flag for flags in suggestions._FLAGS_OF_OTHER_TOOLS for flag in flags]
    assert set(named) <= set().union(*map(flags_of, CONTEXTS))
    for guesses, words in suggestions._COMMANDS_OF_OTHER_TOOLS.items():
        assert not set(words.split()) & set(SUMMARIES)
        assert {guess.split()[0] for guess in guesses} <= {*SUMMARIES, "--version"}


@pytest.mark.parametrize("columns", [40, 60, 80])
def test_every_page_fits_the_terminal_and_splits_no_flag(monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    for ctx in CONTEXTS:
        lines = click.unstyle(ctx.get_help()).splitlines()
        wrapped = [line for line in lines if line.strip() not in ctx.command.examples]

        assert [line for line in wrapped if len(line) > columns and " " in line.strip()] == []
        assert [line for line in wrapped if re.search(r"\w-$", line)] == []


@pytest.mark.parametrize("line", ["", "-h", "--help", "help"])
def test_the_list_of_commands_has_each_summary_on_one_line(okstra, monkeypatch, line):
    monkeypatch.setenv("COLUMNS", "80")

    code, stdout, stderr = okstra(line)

    page = stdout if line else stderr
    assert code == (0 if line else 2)
    assert "\x1b" not in page
    assert re.findall(r"(?m)^  (\w[\w-]+)  +(.+)$", page) == list(SUMMARIES.items())


@pytest.mark.parametrize("name", ["review", "goal", "goal revise", "worker-dispatch", "help"])
def test_the_help_command_prints_what_the_flag_does(okstra, name):
    asked = okstra(f"help {name}")

    assert asked == okstra(f"{name} --help")
    assert f"Usage: okstra {name} " in asked[1]


def test_listing_the_commands_imports_none_of_them():
    argv = [sys.executable, "-X", "importtime", "-m", "okstra", "--help"]

    imported = subprocess.run(argv, capture_output=True, text=True, check=True).stderr.split()

    assert "okstra.cli.help_page" in imported
    assert [name for name in imported if name.startswith(("okstra.contracts", "anyio"))] == []


@pytest.mark.parametrize(
    ("line", "code", "guess"),
    [
        ("reveiw", 2, "`okstra review`"),
        ("Status", 2, "`okstra status`"),
        ("impl", 2, "`okstra implement`"),
        ("ls", 2, "`okstra status --all` or `okstra ps`"),
        ("list", 2, "`okstra status --all` or `okstra ps`"),
        ("stop", 2, "`okstra cancel`"),
        ("-v kill dispatch-001", 2, "`okstra cancel`"),
        ("log -f", 2, "`okstra logs`"),
        ("version", 2, "`okstra --version`"),
        ("help reveiw", 2, "`okstra review`"),
        ("goal shwo", 2, "`okstra goal show`"),
        ("goal help", 2, "`okstra goal --help`"),
        ("help worker strat", 2, "`okstra worker start`"),
        ("review --stagd", 2, "`--staged`"),
        ("review --model=opus", 2, "`--workers`"),
        ("map --model opus", 2, "`--provider`"),
        ("dispatch -j 4 jobs.json", 2, "`--concurrency`"),
        ("status -json", 2, "`--json`"),
        ("--all status", 2, "`okstra status --all`"),
        ("wait --timout 3", 64, "`--timeout`"),
        ("review high --fail-on hgih", 2, "`high`"),
        ("logs --level=WARN", 2, "`warning`"),
        ("ask Why --access wirte", 2, "`write`"),
        ("completion zhs", 2, "`zsh`"),
        ("fix F-1 --check pytest -xq --detach", 2, "`--check 'pytest -xq'`"),
        ("implement Go --check python -m unittest", 2, "`--check 'python -m unittest'`"),
        ("fix F-1 --check pytest --detahc", 2, "`--detach`"),
        ("fix F-1 --check 'pytest -x' -q", 2, None),
        ("xyzzy", 2, None),
        ("''", 2, None),
        ("status --xyzzy", 2, None),
        ("status -x", 2, None),
        ("status --id 3", 2, None),
        ("cost --by xyzzy", 2, None),
        ("completion", 2, None),
    ],
)
def test_a_slip_gets_one_suggestion(okstra, line, code, guess):
    exit_code, stdout, stderr = okstra(line)

    assert (exit_code, stdout) == (code, "")
    assert "Error: " in stderr
    assert re.findall(r"Did you mean (.*)\?", stderr) == ([guess] if guess else [])


@pytest.mark.parametrize(
    ("line", "ending"),
    [
        ("ask how does it work", 'Put several words in quotes, as in: okstra ask "'),
        ("answer C-001 yes", "For example: okstra answer "),
        ("status one two", "Error: Got unexpected extra argument"),
    ],
)
def test_a_wrong_number_of_arguments_gets_an_example(okstra, line, ending):
    assert okstra(line)[2].splitlines()[-1].startswith(ending)


@pytest.mark.parametrize("line", ["ls --json", "logz --json", "cost --by dya --json"])
def test_a_suggestion_stays_out_of_the_json_error(okstra, line):
    _, stdout, stderr = okstra(line)

    error = json.loads(stdout)
    assert error == {"ok": False, "error": re.search("Error: (.*)", stderr)[1], "faults": []}
    assert "Did you mean" in stderr


def test_review_takes_the_flags_of_a_plan_without_listing_them():
    review = main.okstra.get_command(click.Context(main.okstra), "review")

    context = review.make_context("review", ["--planner", "ann", "--max-repairs", "3"])

    assert (context.params["planner"], context.params["max_repairs"]) == ("ann", 3)
    assert not re.search("--planner|--max-repairs", review.get_help(context))
