"""The report of a review, and the sections that the reports of all features share.

`layout` puts the document together, `summary` has the lines for the terminal, and `conclusion`
words the verdict. The other features' `report` packages have modules of the same three names.
"""
