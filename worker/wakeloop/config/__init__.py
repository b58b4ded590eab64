"""wakeloop.toml, read into typed settings."""
