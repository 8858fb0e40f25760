"""Turning a planning prompt into the body of a job, with what does not fit kept in files."""

from collections.abc import Callable
from functools import partial

from anyio import to_thread

from okstra.contracts.plan_gate import PromptSection
from okstra.journal.layout import stored_path
from okstra.planning.prompts.sections import SectionedPrompt
from okstra.util.text import digest_of
from okstra.workflow.context import Context


class PlanPrompts:
    """Keeps each prompt of one run within the limit, and remembers what that took."""

    def __init__(self, kernel: Context) -> None:
        self._kernel = kernel
        self.given_as_files: set[PromptSection] = set()

    async def body(
        self, name: str, inputs: object, compose: Callable[[], SectionedPrompt]
    ) -> Callable[[], str]:
        moved: list[PromptSection] = []
        if self._kernel.spec.workflow_version > 1:  # Version 1 had no limit.
            # It is recorded, because it depends on wording that a later release may change.
            moved = await self._kernel.step(
                f"too long for {name}",
                lambda: compose().too_long(),
                returns=list[PromptSection],
                inputs=inputs,
            )
        self.given_as_files.update(moved)
        if not moved:
            return lambda: compose().text({})
        prompt = await to_thread.run_sync(compose)
        paths = {section: await self._write(section, prompt.sections[section]) for section in moved}
        return partial(prompt.text, paths)

    async def _write(self, name: str, text: str) -> str:
        layout = self._kernel.layout
        path = layout.state_file(f"prompt-{name}-{digest_of(text)[:12]}").with_suffix(".md")
        await self._kernel.write_artifact(path, text)
        return stored_path(layout.root, path)
