"""Keeps a planning prompt within the size limit, by giving its longest sections as files."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from okstra.contracts.plan_gate import PromptSection
from okstra.providers.frame import MAX_PROMPT_CHARACTERS
from okstra.review.prompts.bodies import Brief, render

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
        excess = len(self.text({})) - len(self.brief.task) - MAX_BODY_CHARACTERS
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


def _pointer(section: str, path: str) -> str:
    heading = section.partition("\n")[0]
    return f"{heading}\n\nThis is too long to show here. Read all of it in `{path}`.\n\n"
