"""What a plan must be, and what the votes on it come to."""
