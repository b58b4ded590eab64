"""Webhooks: `POST /hooks/NAME`, verified as its sender signs it."""
