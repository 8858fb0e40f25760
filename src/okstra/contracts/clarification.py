"""A question that a planner asks the user.

It is not in `planning`, so that reading a journal does not import the models of a plan.
"""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from okstra.contracts import fields as f

ClarificationId = Annotated[str, StringConstraints(pattern=r"^C-[0-9]{3,6}$")]


# The planner's prompt quotes this docstring, so rewording it would change stored step digests.
class Clarification(f.UserModel):
    """A question for the user."""

    id: ClarificationId = Field(description='an id such as "C-001"')
    question: f.Text = Field(description="a question that the user can answer")
    status: Literal["open", "answered", "resolved"] = Field(
        default="open", description='"open", "answered", or "resolved" once it was replanned with'
    )
    blocks: Literal["approval", "none"] = Field(
        default="approval", description='"approval" or "none"'
    )
    user_input: str | None = Field(default=None, description="the user's answer")
    finding_ids: list[str] = Field(default_factory=list, description="a list of ids")
    plan_item_ids: list[str] = Field(
        default_factory=list, description="a list of the plan items that it was raised from"
    )

    @property
    def blocks_approval(self) -> bool:
        return self.status == "open" and self.blocks == "approval"
