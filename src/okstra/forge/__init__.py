"""Reviewing the pull requests of GitHub and the merge requests of GitLab, and posting to them.

`settings` finds the forge and its token, `github` and `gitlab` speak to it over `http`, and
`posting` brings a request's comments up to date with a report. Both kinds of request are called
pull requests here.
"""
