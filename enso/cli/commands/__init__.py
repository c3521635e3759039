"""The `enso` command: one subcommand a file."""
