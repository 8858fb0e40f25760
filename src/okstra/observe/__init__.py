"""Looking at a run from outside: liveness, waiting and logs. Nothing here changes it."""
