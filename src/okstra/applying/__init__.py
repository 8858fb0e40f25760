"""Showing the change that a run has made, and putting it into the user's checkout.

`changes.find_change` finds the change, and `apply.apply_change` applies it. Both block.
"""
