"""The pure rules of posting: where a comment can go, and what has been said before."""
