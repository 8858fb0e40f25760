"""How an answer is shown: as a document, and in the terminal."""
