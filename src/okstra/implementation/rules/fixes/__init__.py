"""The rules of a fix: which findings it takes, and when a test proves that one is fixed."""
