"""What every report is built from: escaping, translated strings, and the shapes of a document."""
