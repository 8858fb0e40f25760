"""The code that workers look at: frozen copies of it, and citations into it."""
