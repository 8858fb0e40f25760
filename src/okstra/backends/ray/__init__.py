"""The `ray` backend: attempts in slots on the nodes of a Ray cluster.

    supervisor ─socket─▶ driver ─Ray─▶ actor ─socket─▶ slot ─▶ worker
    backend              driver        node
                         cluster       node_files
                         pool
                         relay

Only the driver and the nodes import Ray, so its threads, signal handlers and output stay there.
"""
