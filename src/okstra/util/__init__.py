"""Small tools that any package may use: errors, text, atomic files and file locks."""
