"""The agent loop. It knows no Redis, Celery or vendor SDK."""
