"""Upkeep of runs and the machine: `doctor`, `prune`, `trace-cleanup` and `token-usage`."""
