"""What okstra installs into a host agent, and what that host then calls."""
