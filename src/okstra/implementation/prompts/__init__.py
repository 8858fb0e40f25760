"""The prompts of the agents that implement, fix and review a change."""
