"""Read-only views of a run from outside: liveness, waiting and logs."""
