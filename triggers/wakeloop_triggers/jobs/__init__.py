"""Jobs in bulk: over HTTP and from files."""
