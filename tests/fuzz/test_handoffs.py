"""Any handoff and any manifest give diagnostics that can be printed, or a refusal."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from okstra.contracts.handoff import MAX_HANDOFF_BYTES
from okstra.handoff.files import read_json
from okstra.handoff.lint import lint_handoff, manifest_faults
from okstra.handoff.manifests import LintContext
from okstra.util.errors import BadInput
from tests.fuzz.mutation import damaged, mutated
from tests.fuzz.properties import can_be_shown, fuzzing
from tests.support import FIXTURES


def cases(name):
    paths = sorted(FIXTURES.glob(f"handoff-cases/*/{name}.json"))
    return [json.loads(path.read_bytes()) for path in paths]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("handoffs") / "handoff.json"


@fuzzing
@given(
    text=damaged(*cases("handoff")),
    manifest=st.sampled_from(cases("manifest")) | mutated(*cases("manifest")),
)
def test_lint(path, text, manifest):
    path.write_text(text, "utf-8")
    try:
        handoff = read_json(str(path), "handoff[0]", MAX_HANDOFF_BYTES)
    except BadInput as refusal:
        assert can_be_shown(refusal)  # noqa: PT017
        return

    faults = manifest_faults(manifest)
    faults += lint_handoff(handoff, None if faults else LintContext(manifest, ["src/a.py"]))

    assert all(can_be_shown(f"{found.pointer} {found.message}") for found in faults)
