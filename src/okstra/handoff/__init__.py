"""Handoff files in the format of Sortie-dogs 0.10.15: linting them, and writing our own."""
