"""The journal of a run: its file of events, the state that they add up to, and the run's folder.

The journal is the only source of truth. State is a pure fold of its events, and files such as
team-state are derived from that.
"""
