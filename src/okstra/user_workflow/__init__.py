"""Workflows that users write: importing one, checking its arguments, and running it as a task."""
