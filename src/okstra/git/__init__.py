"""Work with git: snapshots of a checkout, diffs, worktrees, and the audit of what a job wrote."""
