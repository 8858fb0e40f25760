"""The report of an implementation, a final verification or a release handoff: its receipt."""
