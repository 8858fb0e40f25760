"""What a report says of an implementation plan, its gate and its open questions."""
