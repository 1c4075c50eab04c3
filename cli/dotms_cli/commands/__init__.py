"""One module per subcommand. Each defines a click command with the module's own name."""
