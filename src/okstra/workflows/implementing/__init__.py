"""From a frozen goal to a proven branch, and the two steps that close it."""
