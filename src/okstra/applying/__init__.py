"""Showing the change that a run has made, and putting it into the user's checkout.

`changes.find_change` finds the change, and `apply.apply_change` applies it. Both block.
"""

AREA, RECORD, LOCK = "okstra-apply", "intent.json", "lock"
"""The folder of an apply in the git dir, and its record of intent and its lock in that folder."""
