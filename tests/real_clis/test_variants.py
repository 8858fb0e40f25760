import subprocess

import pytest

from okstra.providers.base import AgentOptions
from okstra.providers.registry import BUILT_IN

pytestmark = pytest.mark.real_cli


@pytest.mark.parametrize(("cli", "model"), [("claude", "opus"), ("codex", "gpt-5")])
def test_a_variant_reaches_the_model(project, mock_model, cli, model):
    requests = mock_model()
    invocation = BUILT_IN[cli].invocation(
        AgentOptions(model=model, access="read", cwd=str(project.root), variant="low")
    )

    subprocess.run(
        invocation.argv,
        input=b"Hello",
        cwd=project.root,
        env=project.env | invocation.env,
        timeout=90,
        check=True,
    )

    assert '"effort": "low"' in requests.read_text()
