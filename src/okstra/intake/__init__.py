"""Intake: turns what a user wrote into a checked batch, or into a list of all its faults."""
