"""The prompts that draft, repair and verify a plan."""
