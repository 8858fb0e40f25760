"""What is on disk: layout, journal, locks, atomic files, and the boundary with JSON."""
