"""`python -m okstra`, which is the same as the `okstra` command."""

from okstra.cli.main import main

main()
