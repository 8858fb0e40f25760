"""okstra as tools for a host agent, over the Model Context Protocol."""
