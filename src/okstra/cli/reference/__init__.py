"""The generators of the manual's pages on commands and on keys."""
