"""A `[schedules.NAME]` table."""

from wakeloop.config.values import Section


class ScheduleSettings(Section):
    pass
