"""The goal of an implementation: what it must achieve, in what order, and whether it has."""
