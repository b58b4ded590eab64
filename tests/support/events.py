"""Helpers for reading a run's events."""


async def events_of(agent, prompt, **options):
    return [event async for event in agent.stream(prompt, **options)]


def only(events, kind):
    return [event for event in events if event.type == kind]


def results(events):
    return [event.text for event in only(events, "tool.finished")]
