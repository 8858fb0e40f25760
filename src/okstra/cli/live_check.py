"""`okstra doctor --live`: one tiny job on each provider, which must read back a random word."""

import secrets
import shutil
from collections.abc import Sequence
from pathlib import Path

from okstra import api
from okstra.cli.views.sentences import spending
from okstra.contracts.base import Status
from okstra.contracts.batch import Route
from okstra.contracts.jobs import Batch, Job
from okstra.contracts.rows import WorkerRow
from okstra.intake.config import PROJECT_FILE
from okstra.supervisor.attempt_files import read_answer
from okstra.supervisor.interrupts import run_until_interrupted
from okstra.upkeep.doctor_checks import CheckResult
from okstra.util.scratch import temporary_folder
from okstra.util.text import quoted

_TIMEOUT_SECONDS = 120
_FILE = "word.txt"
_PROMPT = (
    f"Read the file {_FILE} in your working directory. Answer with the word in it, and no more."
)


def try_providers(root: Path, routes: Sequence[str]) -> list[CheckResult]:
    """Run the jobs at once, as any batch is run, in a project of their own that is then deleted."""
    if not routes:
        fix = "log in to an agent CLI, or name a provider with --workers"
        return [CheckResult("live", "failure", "there is no agent to try", fix)]
    word = f"okra{secrets.token_hex(4)}"
    jobs = [_job(f"try-{number}", Route.parse(route)) for number, route in enumerate(routes, 1)]
    with temporary_folder() as folder:
        Path(folder, _FILE).write_text(f"{word}\n")
        if (config := root / PROJECT_FILE).is_file():  # It may define a provider that was named.
            Path(folder, PROJECT_FILE).parent.mkdir()
            shutil.copyfile(config, Path(folder, PROJECT_FILE))
        with api.submit(
            Batch(jobs=jobs, max_pause_seconds=0), project_root=folder, trace=False
        ) as run:
            if signum := run_until_interrupted(run.finish):
                raise SystemExit(128 + signum)
            rows = run.snapshot().workers
        return [_judge(route, row, word) for route, row in zip(routes, rows, strict=True)]


def _job(worker_id: str, route: Route) -> Job:
    return Job(
        worker_id=worker_id,
        provider=route.provider,
        model=route.model,
        prompt=_PROMPT,
        retries=0,
        timeout_seconds=_TIMEOUT_SECONDS,
    )


def _judge(route: str, row: WorkerRow, word: str) -> CheckResult:
    name, usage = f"live {route}", row.usage
    unpriced = ["cost unknown"] if usage.cost_usd is None else []
    spent = ", ".join([f"{(usage.duration_ms or 0) / 1000:.1f} s", *spending(usage), *unpriced])
    if row.status is not Status.COMPLETED:
        fix = f"start {Route.parse(route).provider} by hand, and see that it answers"
        return CheckResult(name, "failure", f"{row.reason}: {row.message} ({spent})", fix)
    if word not in (answer := read_answer(Path(row.result_path))):
        detail = f"it answered {quoted(answer.strip(), 200)}, and not the file's word ({spent})"
        return CheckResult(name, "failure", detail, "see that it can read files")
    return CheckResult(name, "ok", f"it read the word back ({spent})")
