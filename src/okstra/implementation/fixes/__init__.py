"""`okstra fix`: an implementation from the findings of a review, each proved by a test."""
