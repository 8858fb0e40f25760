"""What a change does to the tests and checks that judge it."""
