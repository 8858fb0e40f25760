"""Looking after runs and the machine: checks, clean-up, disk use and token counts."""
