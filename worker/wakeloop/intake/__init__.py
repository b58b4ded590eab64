"""What every trigger becomes: a prompt."""
