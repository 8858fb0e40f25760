"""Report data to Markdown, HTML, SARIF and a few lines for the terminal."""
