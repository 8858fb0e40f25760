"""Planning: one worker drafts a plan, the others attack it, and the user approves it."""
