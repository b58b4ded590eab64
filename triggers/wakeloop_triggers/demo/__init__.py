"""`wakeloop demo`: the whole path, on a project of its own."""
