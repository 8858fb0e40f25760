"""Utilities that any package may use: errors, text, atomic files, file locks and the debug log."""
