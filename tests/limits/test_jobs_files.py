"""The limits of a jobs file, and files within 64 MiB that could take gigabytes to refuse."""

import json

import pytest

from tests.limits.capped import MIB, capped, refusal
from tests.support import job

JOB = '"workerId": "a", "command": "true"'


def filled(piece, size=60 * MIB):
    return piece * (size // len(piece))


def batch(count=1, **keys):
    return json.dumps({"jobs": [job(f"j{n}", "true") for n in range(count)], **keys})


PAST_A_LIMIT = {
    "jobs": (lambda: batch(100_001), "limit of 100,000"),
    "nesting": (lambda: "[" * 65 + "]" * 65, "limit of 64 levels"),
    "endless-nesting": (lambda: "[" * MIB, "limit of 64 levels"),
    "concurrency": (lambda: batch(concurrency=1001), "from 1 to 1000"),
    "worker-id": (lambda: json.dumps(job("é" * 65, "true")), "at most 128 bytes"),
    "task-type": (lambda: batch(taskType="t" * 65), "at most 64 bytes"),
    "tiny-objects": (lambda: f"[{filled('{},')}0]", "limit of 3,000,000"),
    "tiny-strings": (lambda: "[" + filled('"",') + "0]", "limit of 3,000,000"),
    "tiny-lines": (lambda: filled("0\n", 4 * MIB), "limit of 100,000"),
    "escaped-quotes": (lambda: '["' + filled('\\"', 8 * MIB), "not valid JSON"),
    "faults": (lambda: f'{{{JOB}, "dependsOn": [{"0," * 500_000}0]}}', "limit is 100,000"),
    "defaults": (lambda: batch(10_000, defaults={"env": {"A": "a" * MIB}}), "limit of 256 MiB"),
    "toml-values": (lambda: f"a = [{filled('0,', 4 * MIB)}]", "limit of 1,000,000"),
    "toml-key": (lambda: "a." * 100_000 + "a = 1", "limit of 64 levels"),
    "toml-table": (lambda: "# Jobs\n[" + '"a".' * 100_000 + "a]", "limit of 64 levels"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_past_a_limit(project, name):
    text, complaint = PAST_A_LIMIT[name]
    path = project.write("jobs", text())

    said = refusal(project, "dispatch", path)

    path.unlink()  # Or pytest would keep hundreds of megabytes.
    assert complaint in said


@pytest.mark.parametrize(
    "template",
    [
        '{{"workerId": "a", "command": "true", "prompt": null, "env": {{"A": "\\" {}"}}}}',
        '# {0}\nworkerId = "a"\ncommand = """true "{0}""""\nenv.A = \'\'\'it\'s {0}\'\'\'',
    ],
    ids=["json", "toml"],
)
def test_signs_within_strings_are_no_values(project, template):
    size = 4 * MIB if template.startswith("{") else 1_100_000
    path = project.write("jobs", template.format("a." * 100 + "," * size))

    assert capped(project, "dispatch", path, "--dry-run").code == 0
