"""Providers: the command line and the output decoder of each agent CLI. They do no I/O."""
