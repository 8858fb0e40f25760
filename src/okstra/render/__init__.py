"""Documents, and how they are written as Markdown, as HTML and as text for a terminal.

A feature describes its report once, with the blocks of `document`. The writers in `markdown`,
`html` and `plain_text` turn those blocks into text, and do all the escaping. `i18n` holds the
translated strings.
"""
