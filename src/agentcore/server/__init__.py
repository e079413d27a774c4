"""The HTTP API, the console and MCP: thin fronts on the Python API."""
