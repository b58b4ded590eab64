"""A `[webhooks.NAME]` table."""

from wakeloop.config.values import Section


class WebhookSettings(Section):
    pass
