"""Readers for a planner's draft, and for the votes on its items."""
