"""The queue at work. Run, batch, round and attempt are nested scopes."""
