"""The commands, a module per topic."""
