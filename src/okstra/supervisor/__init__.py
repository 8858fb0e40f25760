"""The supervisor: the process that runs the open jobs of a journal.

`submit` puts work into a journal, and `run.supervise` runs it. A run, its batches, their rounds and
each attempt are nested task groups, so cancelling one ends all that is inside it. Events and output
go to the `recorder` on bounded channels. Task types come in through `context.Hooks`.
"""
