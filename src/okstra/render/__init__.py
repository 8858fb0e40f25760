"""Documents, and how they are written as Markdown and as HTML.

A feature describes its report once, with the blocks of `document`. The writers in `markdown` and
`html` turn those blocks into text, and do all the escaping. `i18n` holds the translated strings.
"""
