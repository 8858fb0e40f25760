"""The graph of a task's stages, for a plan and for a receipt."""
