"""Keeps a planning prompt within the size limit, by giving its longest sections as files."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from okstra.contracts.plan_gate import PromptSection
from okstra.journal.layout import stored_path
from okstra.providers.frame import MAX_PROMPT_CHARACTERS
from okstra.review.prompts.bodies import Brief, render
from okstra.util.text import digest_of
from okstra.util.threads import in_thread
from okstra.workflow.context import Context

MAX_BODY_CHARACTERS = MAX_PROMPT_CHARACTERS - 40_000
"""The limit, less room for the paths of those files and for the faults that a retry is shown."""


@dataclass(frozen=True, slots=True)
class SectionedPrompt:
    """A prompt's template with the text of its sections, any of which can be moved to a file."""

    template: str
    brief: Brief
    sections: Mapping[PromptSection, str]
    values: Mapping[str, object] = field(default_factory=dict)

    def too_long(self) -> list[PromptSection]:
        """The sections that must go into files for the rest to fit, the longest first."""
        room = MAX_BODY_CHARACTERS - self.brief.reserved
        excess = len(self.text({})) - len(self.brief.task) - room
        moved = []
        for name, text in sorted(self.sections.items(), key=lambda pair: -len(pair[1])):
            if excess > 0 and text:
                moved.append(name)
                excess -= len(text)
        return moved

    def text(self, paths: Mapping[PromptSection, str]) -> str:
        """The prompt, in which each section of `paths` only names the file that holds it."""
        sections = {
            name: _pointer(text, paths[name]) if name in paths else text
            for name, text in self.sections.items()
        }
        return render(self.template, brief=self.brief, sections=sections, **self.values)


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
        prompt = await in_thread(compose)
        paths = {section: await self._write(section, prompt.sections[section]) for section in moved}
        return partial(prompt.text, paths)

    async def _write(self, name: str, text: str) -> str:
        layout = self._kernel.layout
        path = layout.state_file(f"prompt-{name}-{digest_of(text)[:12]}").with_suffix(".md")
        await self._kernel.write_artifact(path, text)
        return stored_path(layout.root, path)


def _pointer(section: str, path: str) -> str:
    heading = section.partition("\n")[0]
    return f"{heading}\n\nThis is too long to show here. Read all of it in `{path}`.\n\n"
