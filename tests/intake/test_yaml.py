import pytest

from tests.intake.test_batches import check, faults

JOBS = """\
# Two entries
x-shared: &shared {retries: 2, timeoutSeconds: 1.5}
failFast: yes
concurrency: 010
jobs:
  - workerId: 007
    <<: *shared
    retries: 3
    forEach:
      items: [NO, 1.10, 022, null, 12:30, 2024-01-01]
    command: [echo, {item}, true]
    env: {COUNTRY: NO, VERSION: 1.10, EMPTY: }
    cwd: ~
  - workerId: merge
    dependsOn: 007
    inputs: true
    provider: claude
    prompt: |
      Merge
      these
"""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("jobs.yaml", JOBS.encode()),
        ("jobs.yml", JOBS.replace("\n", "\r\n").encode("utf-8-sig")),
        ("jobs.YAML", f"---\n{JOBS}---\n".encode("utf-16")),
        ("jobs", f"```yaml\n{JOBS}```\n".encode()),
    ],
)
def test_yaml_means_what_was_typed(project, name, content):
    checked = check(project, content, name)

    *members, merge = checked.plan.jobs
    assert [one.item for one in members] == ["NO", "1.10", "022", "null", "12:30", "2024-01-01"]
    assert (checked.plan.fail_fast, checked.plan.concurrency) == (True, 10)
    first = members[0]
    assert (first.command, first.retries, first.timeout_seconds) == (["echo", "NO", "true"], 3, 1.5)
    assert checked.environments[first.worker_id] == {
        "COUNTRY": "NO",
        "VERSION": "1.10",
        "EMPTY": "",
    }
    assert (merge.depends_on, merge.inputs) == (["007"], True)
    assert checked.prompts[merge.prompt_digest] == "Merge\nthese\n"


def doubling(first, line):
    return "\n".join([f"a0: &a0 {first}", *(line.format(n=n + 1, m=n) for n in range(40))])


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("- workerId: a\n  command: x\n  command: y", 'line 3: duplicate key "command"'),
        ("- workerId: a\n  command: !!python/name:os.system x", "line 2: the tag"),
        ("- workerId: a\n  command: ! grep x", 'line 2: the tag "!" is not allowed'),
        ("- workerId: a\n  prompt: Note: this", "line 2: not valid YAML"),
        ("jobs:\n\t- workerId: a", "indent with spaces"),
        ("- workerId: a\n  command: \x07", "line 2: not valid YAML"),
        ("jobs: &a [*a]", "line 1: no finished anchor"),
        ("[" * 5000, "deeper than the limit"),
        ("- workerId: a\n  forEach:\n    items:\n    - x\n    -\n", 'line 5: this "-" has nothing'),
        ("- workerId: a\n---\n- workerId: b", "line 1: with several YAML documents"),
        ("concurrency: 2\n---\njobs: []", "line 3: with several YAML documents"),
        ("# nothing\n", "is empty"),
        (doubling("[x]", "a{n}: &a{n} [*a{m}, *a{m}]"), "aliases expand past the size limit of 1,"),
        (doubling("{k: v}", "a{n}: &a{n} {{<<: [*a{m}, *a{m}]}}"), "aliases expand past"),
        (doubling("x" * 9000, "a{n}: &a{n} [*a{m}, *a{m}]"), "the size limit of 64 MiB"),
        ("jobs:\n- workerId: a\n  command: x\n  retries: few", "a whole number from 0 (line 4)"),
        ("- workerId: a\n  command: x\n  dependsOn:\n  - b", 'no job is named "b" (line 4)'),
        ("- {workerId: a, command: x}\n- command: x", "at most 128 bytes (line 2)"),
    ],
    ids=lambda value: value[:30],
)
def test_a_fault_names_its_cause_and_line(project, text, fault):
    [found] = faults(project, text.encode(), "jobs.yaml")

    assert fault in found
