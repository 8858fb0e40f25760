"""Sharing one machine with other runs: the user's limits, and one run's writers to a folder.

There is no daemon. Each process posts its claims on a `board` of files, and applies the same
`rules` to what it reads there. `queue` is one process's side of that, and `supervisor.claims`
connects it to a run's scheduler and journal.
"""
