"""The `qmal` command: one thin file for each subcommand."""
