"""Where an attempt runs: a child process, a tmux pane or a Ray node, behind one small protocol."""
