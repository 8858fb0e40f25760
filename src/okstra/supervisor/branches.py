"""Giving each plain job that asks for a worktree its branch and its folder."""

import os
from pathlib import Path

from okstra.contracts.isolation import Isolation
from okstra.git import registry
from okstra.git.repository import Repository
from okstra.intake.resolve import CheckedBatch
from okstra.journal.layout import RunLayout
from okstra.util.text import one_line


def claim_branches(layout: RunLayout, checked: CheckedBatch) -> None:
    """Put each job's worktree into the plan. A branch is named after its run, which must exist."""
    repo = Repository.of(layout.root)
    everything = ["./" + "../" * up for up in range(repo.prefix.count("/") + 1)]
    for job in checked.plan.jobs:
        if (setup := checked.worktrees.get(job.worker_id)) is None:
            continue
        name = f"{layout.run_id}-{job.worker_id}"
        # A run that was pruned may have had this id, and its branch is not ours to take.
        place = registry.claim_task(repo, f"{name}#{os.urandom(4).hex()}", f"okstra/{name}")
        may_write = job.command is not None or job.access != "read"
        job.cwd = str(Path(place.folder, place.prefix, job.cwd))
        job.isolation = Isolation(
            folder=place.folder,
            branch=place.branch,
            base=place.anchor,
            writes=everything if may_write else [],
            changes="commit" if may_write else "refuse",
            message=f"Work of {job.worker_id}\n\nFrom the okstra run {layout.run_id}.",
            is_last=True,
            setup=setup,
        )
    by_id = {job.worker_id: job for job in checked.plan.jobs}
    for name, continued in checked.continued.items():
        job, earlier = by_id[name], by_id.get(continued)
        if earlier and earlier.isolation:
            subject = one_line(checked.prompts[job.prompt_digest or ""], 72)
            job.cwd = earlier.cwd
            job.isolation = earlier.isolation.for_follow_up(subject, continued)
