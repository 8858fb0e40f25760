"""Have an agent fix the code until the tests pass.

    okstra workflow examples/fix_until_green.py:fix_until_green --arg tests="pytest -q"

The agent edits your checkout, so commit first. If the run is killed, `okstra resume` goes on from
the try that it was at.
"""

import okstra


async def fix_until_green(
    ctx: okstra.Context, tests: str = "pytest -q", provider: str = "claude", tries: int = 3
) -> dict[str, int]:
    fixes = 0
    while not (checked := await ctx.run(f"tests-{fixes}", tests)).ok:
        if fixes == tries:
            raise RuntimeError(f"`{tests}` still fails after {tries} tries: {checked.row.log_path}")
        fixes += 1
        prompt = (
            f"`{tests}` fails. Fix the code, and leave the tests as they are. "
            f"The end of its output:\n\n{checked.value[-8000:]}"
        )
        fix = await ctx.ask(f"fix-{fixes}", prompt, provider=provider, access="write")
        if not fix.ok:
            raise RuntimeError(f"{provider} gave no fix: {fix.row.message}")
    return {"fixes": fixes}
