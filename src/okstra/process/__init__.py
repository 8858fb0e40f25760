"""Starting and ending process trees.

A run has one guardian, a small process that forks slots. A slot starts one worker at a time, writes
its log, and ends its whole tree when it is told to or when the supervisor dies. `wire` has the
messages between a supervisor and a slot. This code runs in small interpreters, so keep its imports
few.
"""
