"""The MCP server, which offers okstra to a host agent as tools of the Model Context Protocol."""
