"""Pydantic models of every file and event. `schemas/` is generated from them."""
