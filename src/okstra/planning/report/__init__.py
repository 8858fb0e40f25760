"""The report of a plan: its document, its lines for the terminal, and its conclusion."""
