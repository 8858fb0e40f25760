"""A run's journal: the file of events, the state that folding it gives, and the run's folder."""
