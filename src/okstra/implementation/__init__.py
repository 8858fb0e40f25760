"""Implementation: agents edit audited worktrees, and okstra proves the result with checks."""
