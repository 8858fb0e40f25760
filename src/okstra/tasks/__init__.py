"""The table of task types, and what is done for any of them: running, publishing, validating."""
