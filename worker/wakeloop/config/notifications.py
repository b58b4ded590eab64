"""A `[notifications.NAME]` table."""

from wakeloop.config.values import Section


class NotificationSettings(Section):
    pass
