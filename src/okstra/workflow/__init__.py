"""The workflow kernel: steps whose outcomes are journaled, so that a run can be replayed."""
