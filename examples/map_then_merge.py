"""Put one question to each file, several files at a time, and merge the answers.

    okstra workflow examples/map_then_merge.py:map_then_merge \
        --arg glob="src/**/*.py" --arg question="Where is user input trusted?"
"""

import pydantic

import okstra


class Notes(pydantic.BaseModel):
    points: list[str]


async def map_then_merge(
    ctx: okstra.Context, glob: str, question: str, provider: str = "claude"
) -> dict[str, object]:
    root = ctx.layout.root
    # In a step, so that a resume works on the same files even if there are more by then.
    files = await ctx.step(
        "files",
        lambda: sorted(str(path.relative_to(root)) for path in root.glob(glob) if path.is_file()),
        returns=list[str],
    )
    if not files:
        raise FileNotFoundError(f"no file matches {glob}")
    answers = await ctx.gather(
        ctx.ask(f"read {file}", f"Read {file}. {question}", provider=provider, returns=Notes)
        for file in files
    )
    by_file = dict(zip(files, answers, strict=True))
    points = [
        f"{file}: {p}" for file, read in by_file.items() if read.ok for p in read.value.points
    ]
    prompt = f"Answer from these notes alone: {question}\n\n" + "\n".join(points)
    merged = await ctx.ask("merge", prompt, provider=provider)
    if not merged.ok:
        raise RuntimeError(f"the notes were not merged: {merged.row.message}")
    return {"answer": merged.value, "unread": [f for f, read in by_file.items() if not read.ok]}
