"""Wakeloop: an event-driven background worker for AI agents."""
