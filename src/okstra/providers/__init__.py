"""What runs: the command line and the stream decoder of each agent CLI. No I/O."""
