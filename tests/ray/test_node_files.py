"""What a node makes of the supervisor's paths. This needs no Ray."""

import os
from pathlib import Path

from okstra.backends.ray.node_files import NodeFiles
from okstra.backends.ray.remote_launch import PACKAGE_FOLDER, RemoteLaunch
from okstra.process import wire
from okstra.providers.base import AgentOptions
from okstra.providers.registry import BUILT_IN


def order_for(project, argv, package_folder=PACKAGE_FOLDER):
    return RemoteLaunch(
        wire.Launch(argv, str(project.root), {}, os.devnull, os.devnull, max_log_bytes=1000),
        resources={},
        result_path=str(project.root / "result.md"),
        keeps_result_path=False,
        starts_outside=False,
        package_folder=package_folder,
    )


def test_gemini_gets_the_nodes_own_policies_wherever_the_supervisor_has_okstra(project, tmp_path):
    argv = BUILT_IN["gemini"].invocation(AgentOptions(model=None, access="write", cwd="/p")).argv
    theirs = [word.replace(PACKAGE_FOLDER, "/elsewhere/okstra/") for word in argv]
    assert theirs != argv

    launch = NodeFiles(tmp_path / "node").prepare(order_for(project, theirs, "/elsewhere/okstra/"))

    assert launch.argv == argv
    assert Path(argv[argv.index("--policy") + 1]).is_file()
