"""Contracts: the pydantic models of every file and event that okstra stores or prints.

`make schemas` generates `schemas/` from them, and a class's docstring becomes its description
there.
"""
