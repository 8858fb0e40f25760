"""Prompts, and the readers of their answers. No I/O."""
