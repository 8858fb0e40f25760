"""The real `okstra`, with too little memory or time to take in what it should refuse."""

from resource import RLIMIT_AS, RLIMIT_CPU

from tests.fork_server import Limits

MIB = 2**20
_CPU_SECONDS = 60  # Far more than any needs: this only ends one that would go on for hours.


def under_caps(memory=512 * MIB):
    """What to put before a command."""
    limits = f'ulimit -v {memory // 1024} && ulimit -t {_CPU_SECONDS} && exec "$@"'
    return ["sh", "-c", limits, "sh"]


def capped(project, *arguments, memory=512 * MIB, **options):
    caps = Limits({RLIMIT_AS: memory, RLIMIT_CPU: _CPU_SECONDS})
    return project.finish(project.start(*arguments, preexec_fn=caps, **options))


def refusal(project, *arguments, **options):
    """What it says, given that it exits 2 and starts nothing."""
    runs_before = set(project.root.glob(".okstra/tasks/**/*"))

    outcome = capped(project, *arguments, **options)

    assert outcome.code == 2, outcome.stderr[:2000]
    assert set(project.root.glob(".okstra/tasks/**/*")) == runs_before
    return outcome.stderr
