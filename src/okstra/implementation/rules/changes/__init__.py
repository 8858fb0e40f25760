"""Rules about what a change does to the tests and checks that are meant to judge it."""
