"""What webhooks, schedules and notifications share: the way from an arrival to its runs."""
