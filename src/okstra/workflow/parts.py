"""Runs one workflow inside another, any number of times, under the same journal and budget."""

# ruff: noqa: A002 - `id` is the plain name of a step's id

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from okstra.contracts.workflow_spec import WorkflowSpec
from okstra.journal.layout import RunLayout
from okstra.journal.state import JobState
from okstra.workflow.context import Context
from okstra.workflow.jobs import NOT_GIVEN


class Part(Context):
    """The context of an inner workflow, whose steps and files are named apart from the outer's.

    It sees its own `spec`, but its jobs run with the providers, tools and budget of the run.
    `inputs` count as an input of each of its steps, so it is done anew if they change.
    """

    def __init__(self, whole: Context, name: str, spec: WorkflowSpec, inputs: object) -> None:
        vars(self).update(vars(whole))  # They share the engine, and the record of what was taken.
        self._name, self._spec, self._inputs = name, spec, inputs
        self._layout = replace(whole.layout, part=name)

    @property
    def spec(self) -> WorkflowSpec:
        return self._spec

    @property
    def layout(self) -> RunLayout:
        return self._layout

    @property
    def jobs(self) -> Mapping[str, JobState]:
        start, jobs = f"{self._name}-", self._jobs.items()
        return {key.removeprefix(start): job for key, job in jobs if key.startswith(start)}

    def ask(self, id: str, *arguments: Any, **keys: Any) -> Any:
        return super().ask(f"{self._name}-{id}", *arguments, **self._with_inputs(keys))

    def run(self, id: str, *arguments: Any, **keys: Any) -> Any:
        return super().run(f"{self._name}-{id}", *arguments, **self._with_inputs(keys))

    # The name goes last here, since other code finds some steps by how their ids begin.
    def step(self, id: str, *arguments: Any, **keys: Any) -> Any:
        return super().step(f"{id} in {self._name}", *arguments, **self._with_inputs(keys))

    def effect(self, id: str, *arguments: Any, **keys: Any) -> Any:
        keys.setdefault("inputs", None)
        return super().effect(f"{id} in {self._name}", *arguments, **self._with_inputs(keys))

    def _with_inputs(self, keys: dict[str, Any]) -> dict[str, Any]:
        own = keys.get("inputs", NOT_GIVEN)
        return keys if own is NOT_GIVEN else keys | {"inputs": [self._inputs, own]}
