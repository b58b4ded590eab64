from wakeloop_triggers.service import Service


class Schedules(Service):
    pass
