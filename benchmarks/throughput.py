"""1,000 trivial jobs, 8 at a time, start-up included."""

from harness import OKSTRA, Scratch, in_turns, report

JOBS, AT_A_TIME = 1000, 8


def okstra(place: Scratch) -> float:
    jobs = [{"workerId": f"job-{number}", "command": ["/bin/true"]} for number in range(JOBS)]
    batch = place.write_json("jobs.json", {"concurrency": AT_A_TIME, "jobs": jobs})
    return place.seconds([OKSTRA, "dispatch", batch])


def _numbers(place: Scratch) -> str:
    (place.path / "numbers").write_text("".join(f"{number}\n" for number in range(JOBS)))
    return "numbers"


def parallel(place: Scratch) -> float:
    records = ["--joblog", "joblog", "--results", "results"]
    return place.seconds(
        ["parallel", f"-j{AT_A_TIME}", *records, "-a", _numbers(place), "/bin/true"]
    )


def xargs(place: Scratch) -> float:
    return place.seconds(["xargs", f"-P{AT_A_TIME}", "-n1", "-a", _numbers(place), "/bin/true"])


def run(turns: int) -> None:
    samples = in_turns({"okstra": okstra, "GNU parallel": parallel, "xargs -P": xargs}, turns)
    report(f"{JOBS:,} trivial jobs, {AT_A_TIME} at a time", samples, "s", versus="GNU parallel")
