from wakeloop_triggers.service import Service


class Jobs(Service):
    pass
