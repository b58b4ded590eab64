from wakeloop_triggers.service import Service


class Webhooks(Service):
    pass
