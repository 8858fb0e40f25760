"""Turning a planning prompt into the body of a job, with what does not fit kept in files."""

from collections.abc import Callable
from functools import partial

from okstra.contracts.plan_gate import PromptSection
from okstra.journal.layout import stored_path
from okstra.planning.prompts.sections import SectionedPrompt
from okstra.util.text import digest_of
from okstra.workflow.steps import Steps


class PlanPrompts:
    """Keeps each prompt of one run within the limit, and remembers what that took."""

    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self.given_as_files: set[PromptSection] = set()

    async def body(
        self, name: str, inputs: object, compose: Callable[[], SectionedPrompt]
    ) -> Callable[[], str]:
        moved: list[PromptSection] = []
        if self._steps.spec.workflow_version > 1:  # Version 1 had no limit.
            # It is recorded, because it depends on wording that a later release may change.
            moved = await self._steps.fact(
                f"too long for {name}", inputs, list[PromptSection], lambda: compose().too_long()
            )
        self.given_as_files.update(moved)
        return partial(self._text, compose, moved)

    def _text(self, compose: Callable[[], SectionedPrompt], moved: list[PromptSection]) -> str:
        prompt = compose()
        return prompt.text({name: self._keep(name, prompt.sections[name]) for name in moved})

    def _keep(self, name: str, text: str) -> str:
        layout = self._steps.layout
        path = layout.state_file(f"prompt-{name}-{digest_of(text)[:12]}").with_suffix(".md")
        self._steps.keep(path, text)
        return stored_path(layout.root, path)
