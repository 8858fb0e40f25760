"""Where an attempt runs: a child process or a tmux pane, behind one small protocol."""
