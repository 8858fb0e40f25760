"""From what a user wrote to a checked batch, or to a list of all its faults."""
