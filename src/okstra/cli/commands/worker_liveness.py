"""`okstra worker-liveness`: probe workers, or wait for their results."""

import gc
import os
from pathlib import Path

import click

from okstra.cli import options, terminal
from okstra.cli.command_classes import Command
from okstra.observe.liveness import LivenessLimits
from okstra.observe.waiting import Target, probe_once, wait_for_results

_ORDER = "okstra.target_order"


class _KeepsOrder(Command):
    """A command that records the order of its `--team-state` and `--worker` options.

    The order pairs them, and click does not say how two repeated options were interleaved.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        flags = (word.partition("=")[0] for word in args)
        ctx.meta[_ORDER] = [flag for flag in flags if flag in ("--team-state", "--worker")]
        return super().parse_args(ctx, args)


@click.command("worker-liveness", cls=_KeepsOrder)
@click.option(
    "--team-state",
    "team_states",
    metavar="PATH",
    multiple=True,
    required=True,
    help="A run's team-state file. Repeatable.",
)
@click.option(
    "--worker",
    "workers",
    metavar="ID",
    multiple=True,
    help="Only this worker of the --team-state before it. Repeatable. Default: all.",
)
@click.option(
    "--wait", is_flag=True, help="Return when every worker has a result, or one cannot have."
)
@click.option(
    "--timeout",
    type=options.AMOUNT,
    default=2400,
    show_default=True,
    metavar="SECONDS",
    help="The longest wait.",
)
@click.option(
    "--interval",
    type=options.AMOUNT,
    default=20,
    show_default=True,
    metavar="SECONDS",
    help="The longest time between two looks. It may look sooner.",
)
@click.option(
    "--launch-grace",
    type=options.AMOUNT,
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="How long a worker's log, sidecar or row, or the team-state file, may take to appear.",
)
@click.option(
    "--max-idle",
    type=options.AMOUNT,
    default=300,
    show_default=True,
    metavar="SECONDS",
    help="The longest time between heartbeats before a worker counts as stalled.",
)
@click.option(
    "--json", is_flag=True, expose_value=False, help="Changes nothing: the output is always JSON."
)
@options.project_root
@click.pass_context
def command(
    ctx: click.Context,
    team_states: tuple[str, ...],
    workers: tuple[str, ...],
    wait: bool,
    timeout: float,
    interval: float,
    launch_grace: float,
    max_idle: float,
    project_root: str | None,
) -> int:
    """It only looks: it never kills a worker or starts one again.

    Exits 0 if all are healthy (with --wait, if all have a result), 1 if one is stalled, failed or
    did not launch, 2 if --timeout passed, and 64 for bad usage or a bad row.

    Examples:
        okstra worker-liveness --team-state state.json --wait
    """
    # The search for plugins reads every installed package. No worker inherits this from a probe.
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"
    targets = [
        Target(Path(project_root or "", path), worker_ids)
        for path, worker_ids in _pair(team_states, workers, ctx.meta[_ORDER])
    ]
    limits = LivenessLimits(launch_grace, max_idle)
    if wait:
        report = wait_for_results(targets, limits, timeout=timeout, interval=max(interval, 0.01))
    else:
        gc.disable()  # Everything that we read lives until we exit, so collecting is wasted.
        report = probe_once(targets, limits)
    terminal.emit(report.model_dump_json())
    return 2 if report.timed_out else int(not report.ok)


def _pair(
    paths: tuple[str, ...], workers: tuple[str, ...], order: list[str]
) -> list[tuple[str, list[str]]]:
    """Give each `--team-state` the `--worker` ids that belong to it."""
    if len(paths) == 1:
        return [(paths[0], list(workers))]
    if len(paths) == len(workers) and (order[0] == "--worker" or order == sorted(order)):
        return [(path, [worker]) for path, worker in zip(paths, workers, strict=True)]
    if order[0] == "--worker" or len(order) != len(paths) + len(workers):
        raise click.UsageError("put each --worker after the --team-state that it belongs to")
    pairs: list[tuple[str, list[str]]] = []
    next_path, next_worker = iter(paths), iter(workers)
    for flag in order:
        if flag == "--team-state":
            pairs.append((next(next_path), []))
        else:
            pairs[-1][1].append(next(next_worker))
    return pairs
