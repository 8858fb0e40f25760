"""The user's workflow that the soak kills. Its effects note each call, as a forge would see it."""

import os
import time
import uuid
from functools import partial
from pathlib import Path

import pydantic


class Notes(pydantic.BaseModel):
    text: str


def post(name, token, key):
    # One write, so that a kill cannot leave half a line.
    calls = os.open(Path.home() / "posts", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(calls, f"{name} {key} {token}\n".encode())
    os.close(calls)
    time.sleep(0.03)
    return name


async def release(ctx, build: str):
    token = await ctx.step("token", lambda: uuid.uuid4().hex)

    async def ship(part):
        built = await ctx.run(f"build-{part}", build, env={"PART": part})
        notes = await ctx.ask(f"notes-{part}", built.value, provider="writer", returns=Notes)
        await ctx.effect(f"post-{part}", partial(post, part, token))
        return notes.value.text

    checks = await ctx.gather(ctx.run(f"check-{n}", build, env={"PART": n}) for n in "123")
    notes = await ctx.gather(map(ship, ["api", "cli", "web"]))
    last = await ctx.effect("announce", partial(post, "all", token))
    return {"checks": [check.value for check in checks], "notes": notes, "last": last}
