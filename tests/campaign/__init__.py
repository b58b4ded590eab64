"""Runs a fleet under random faults, and checks what it did. See docs/campaign.md."""
