"""What a report says of an implementation, a final verification or a release handoff."""
