"""The rules of planning: what a valid plan is, and what the votes on it decide. They do no I/O."""
