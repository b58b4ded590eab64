"""One protocol, and a module per provider."""
