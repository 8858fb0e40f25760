"""The prompts that the workers of a review are given."""
