"""Runs okstra beside its peers: python benchmarks/run.py [NAME]... [--turns N]"""

import os
import platform
import shutil

import audit
import click
import grouping
import hooks
import memory
import plans
import question
import throughput
import waiting
import watching

BENCHMARKS = {
    "throughput": throughput.run,
    "waiting": waiting.run,
    "memory": memory.run,
    "question": question.run,
    "grouping": grouping.run,
    "plans": plans.run,
    "audit": audit.run,
    "hooks": hooks.run,
    "watching": watching.run,
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)))
@click.option("--turns", default=7, show_default=True, help="Runs of each candidate.")
def main(names: tuple[str, ...], turns: int) -> None:
    if missing := [program for program in ("parallel", "tmux") if not shutil.which(program)]:
        raise click.ClickException(f"install {' and '.join(missing)} first")
    print(f"{os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}")
    print("Each figure is a median, with the range in brackets.")
    for name in names or BENCHMARKS:
        BENCHMARKS[name](turns)


if __name__ == "__main__":
    main()
