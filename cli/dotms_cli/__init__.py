"""The `dotms` command."""
