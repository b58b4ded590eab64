from wakeloop_triggers.service import Service


class McpService(Service):
    pass
