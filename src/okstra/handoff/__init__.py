"""The linter behind `okstra lint`, for handoff files in the format of Sortie-dogs 0.10.15."""
