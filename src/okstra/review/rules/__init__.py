"""The rules of a review: grouping, counting votes, coverage and the gate. They do no I/O."""
