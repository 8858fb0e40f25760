"""`--lang CODE`: an agent translates a finished report, and code checks that it changed no fact."""
