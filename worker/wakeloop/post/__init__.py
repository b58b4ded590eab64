"""What follows from a run: logs, audit, telemetry and delivery."""
