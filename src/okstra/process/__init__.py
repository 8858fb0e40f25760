"""Starting and ending process trees. Runs in small interpreters: keep its imports few."""
