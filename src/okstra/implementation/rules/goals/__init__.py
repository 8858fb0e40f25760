"""What an implementation must achieve, in what order, and when it has."""
