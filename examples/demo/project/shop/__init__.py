"""A tiny shop for okstra's demo. Its defects are deliberate."""
