from wakeloop_triggers.service import Service


class Notifications(Service):
    pass
