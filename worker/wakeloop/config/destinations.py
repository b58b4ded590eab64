"""A `[destinations.NAME]` table."""

from wakeloop.config.values import Section


class DestinationSettings(Section):
    pass


class DeliverySettings(Section):
    pass
