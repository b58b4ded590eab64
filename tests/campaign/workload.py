"""The seeded prompts, and the plans by which the stand-in model answers them."""

from dataclasses import dataclass


def _plan(*steps, fail=()):
    """A call is named as the stand-in numbers it: by tag, step and place."""
    replies = [
        {"tools": [[tool, {"name": f"$TAG__{step}_{n}"}] for n, tool in enumerate(tools)]}
        for step, tools in enumerate(steps)
    ]
    replies[0] |= {"thinking": "Hm.", "delay": 0.15, "fail": list(fail)}
    return [*replies, {"text": "Done $TAG."}]


# By name: a weight, and the replies. A 429 or an outage holds the whole fleet, so they are rare.
PLANS = {
    "one": (450, _plan(["act"])),
    "two": (150, _plan(["act_slowly"], ["act"])),
    "parallel": (150, _plan(["act", "act_slowly", "look"])),
    "approval": (150, _plan(["pay", "act"])),
    "error": (30, _plan(["act"], fail=[500])),
    "cut": (30, _plan(["act"], fail=["cut"])),
    "midstream": (30, _plan(["act"], fail=["midstream", 529])),
    "limited": (2, _plan(["act"], fail=[429])),
    "outage": (0.5, _plan(["act"], fail=[529] * 4)),
}
_SESSIONS_AT_ONCE = 60


@dataclass
class Job:
    session: str
    turn: int
    plan: str
    priority: str
    approve: bool

    @property
    def tag(self):
        return f"{self.session}-{self.turn}"

    @property
    def request(self):
        fields = {"session": self.session, "priority": self.priority, "deliver": ["receiver"]}
        return fields | {"prompt": f"plan:{self.plan}/{self.tag}", "idempotency_key": self.tag}

    @property
    def calls(self):
        """The tool of each call that the model will ask for, by the call's name."""
        calls = (call for reply in PLANS[self.plan][1] for call in reply.get("tools", []))
        return {arguments["name"].replace("$TAG", self.tag): tool for tool, arguments in calls}


def jobs(random, runs, sessions):
    """In the order of submission. A session's prompts are close together, so that they queue."""
    numbers = sorted(
        (n % sessions for n in range(runs)), key=lambda n: n + random.random() * _SESSIONS_AT_ONCE
    )
    weights, turns = [weight for weight, _ in PLANS.values()], [0] * sessions
    for number, plan in zip(numbers, random.choices(list(PLANS), weights, k=runs), strict=True):
        priority = random.choice(["high", "normal", "normal", "low"])
        yield Job(f"s{number}", turns[number], plan, priority, approve=random.random() < 0.6)
        turns[number] += 1
