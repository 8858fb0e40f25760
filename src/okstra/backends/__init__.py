"""Backends: the places where a worker can run, such as a child process, a tmux pane or a Ray node.

`base` has the interface, and `okstra.contracts.backends` has the table of names. Each built-in
backend runs its workers in a slot (see `okstra.process`), so all of them end a process tree in the
same way.
"""
