"""How long a node works on without word from the driver.

A node that is cut off cannot be told to stop. So it stops by itself, and the driver waits that out.
"""

from okstra.process.tree import GRACE_SECONDS

RENEWAL_SECONDS = 2
LEASE_SECONDS = 12
LAPSE_SECONDS = LEASE_SECONDS + GRACE_SECONDS + 1
"""This long after the last renewal, the tree is gone."""
