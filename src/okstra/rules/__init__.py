"""Rules take values and return values: no files, clock or processes."""
