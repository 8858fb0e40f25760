"""Upkeep: `doctor`, `prune`, `trace-cleanup`, `token-usage`, `cost` and `export`."""
