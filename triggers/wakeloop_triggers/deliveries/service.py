from wakeloop_triggers.service import Service


class Deliveries(Service):
    pass
