"""How runs and events look to a person."""
