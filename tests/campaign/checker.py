"""Judges a campaign by its records alone. It imports nothing from Wakeloop.

To check a folder again: python tests/campaign/checker.py FOLDER
"""

import hashlib
import json
import sys
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

_UNKNOWN, _REJECTED = "outcome is unknown", "A person rejected it"


class Records:
    def __init__(self, folder):
        def lines(path):
            return path.read_bytes().splitlines() if path.exists() else []

        def entries(name):
            return [json.loads(line) for line in lines(folder / f"{name}.jsonl")]

        self.accepted, self.answers = entries("accepted"), entries("answers")
        self.requests, self.violations = entries("requests"), entries("violations")
        self.received, self.surprises = entries("received"), entries("surprises")
        self.faults = entries("faults")
        self.effects = [line.decode() for line in lines(folder / "effects.log")]
        files = sorted(folder.glob(".wakeloop/audit/*.jsonl"))
        self.audit_lines = [line for file in files for line in lines(file)]
        self.audit = []
        for line in self.audit_lines:
            with suppress(ValueError):  # The chain's rule reports it.
                self.audit.append(json.loads(line))

        self.told = defaultdict(set)
        """What the model was told of each call."""
        for request in self.requests:
            for call, result in request["results"].items():
                self.told[call].add(result)
        self.sessions, self.places = defaultdict(list), {}
        """Each session's tags in order, and by run or call its session and its turn there."""
        for prompt in self.accepted:
            tags = self.sessions[prompt["session"]]
            for name in (prompt["run"], prompt["tag"], *prompt["calls"]):
                self.places[name] = prompt["session"], len(tags)
            tags.append(prompt["tag"])

    def audited(self, *kinds):
        return [entry for entry in self.audit if entry["type"] in kinds]

    def was_told(self, call, words):
        return any(words in result for result in self.told.get(call, ()))


def no_prompt_lost(records):
    endings = {entry["run"]: entry["status"] for entry in records.audited("run.finished")}
    rejected = {answer["call"] for answer in records.answers if not answer["approve"]}
    done = set(records.effects)
    for prompt in records.accepted:
        if (status := endings.get(prompt["run"], "unfinished")) != "succeeded":
            yield f"{prompt['tag']} is {status}"
            continue
        for call, tool in prompt["calls"].items():
            if call not in records.told:
                yield f"the model got no result of {call}"
            elif tool != "look" and not (
                call in done or call in rejected or records.was_told(call, _UNKNOWN)
            ):
                yield f"{call} never acted, and the model was told {records.told[call]}"


def no_effect_twice(records):
    yield from (f"{call} acted {n} times" for call, n in Counter(records.effects).items() if n > 1)
    prompts = Counter(entry["prompt"] for entry in records.audited("run.accepted"))
    yield from (f"{prompt} became {n} runs" for prompt, n in prompts.items() if n > 1)


def no_session_out_of_order(records):
    for request in records.requests:
        session, turn = records.places.get(request["tag"], (None, 0))
        if session and request["prompts"] != records.sessions[session][: turn + 1]:
            yield f"{request['tag']} was asked with the history {request['prompts']}"
    # A worker that froze between storing a call's start and making it acts late, but only once.
    effects = [call for call in records.effects if not records.was_told(call, _UNKNOWN)]
    work = records.audited("run.started", "model.replied", "tool.started", "run.finished")
    sequences = {
        "effects": effects,
        "audit": [entry["run"] for entry in work],
        "deliveries": dict.fromkeys(delivery["run"] for delivery in records.received),
    }
    for source, names in sequences.items():
        latest = Counter()
        for session, turn in filter(None, map(records.places.get, names)):
            if turn < latest[session]:
                yield f"{source}: turn {turn} of {session} came after turn {latest[session]}"
            latest[session] = max(turn, latest[session])


def no_rejected_call_run(records):
    approved = {answer["call"] for answer in records.answers if answer["approve"]}
    done = set(records.effects)
    for prompt in records.accepted:
        for call, tool in prompt["calls"].items():
            if tool == "pay" and call in done and call not in approved:
                yield f"{call} ran without approval"
    for call in {answer["call"] for answer in records.answers} - approved:
        if call in records.told and not records.was_told(call, _REJECTED):
            yield f"the model was not told that {call} was rejected"


def no_invalid_request(records):
    yield from (violation["rule"] for violation in records.violations)
    strays = (request for request in records.requests if request["tag"] == "unplanned")
    yield from (f"a request that follows no plan, after {r['prompts']}" for r in strays)


def every_result_delivered(records):
    deliveries = defaultdict(set)
    for delivery in records.received:
        deliveries[delivery["run"]].add((delivery["delivery"], delivery["output"]))
    for prompt in records.accepted:
        outputs = [output for _, output in deliveries[prompt["run"]]]
        if outputs != [f"Done {prompt['tag']}."]:  # A repeat under the same id counts once.
            yield f"{prompt['tag']} was delivered as {outputs}"


def audit_chain_whole(records):
    previous = b""
    for number, line in enumerate(records.audit_lines, 1):
        body, _, rest = line.rpartition(b',"hash":"')
        previous = hashlib.sha256(previous + body).hexdigest().encode()
        if rest != previous + b'"}' or not body.startswith(b'{"seq":%d,' % number):
            yield f"the chain breaks at line {number}"
            break
    counts = Counter((entry["type"], entry.get("run")) for entry in records.audit)
    for prompt in records.accepted:
        for kind in ("run.accepted", "run.started", "run.finished"):
            if (count := counts[kind, prompt["run"]]) != 1:
                yield f"{prompt['tag']} has {count} entries of {kind}"
    started = {entry["arguments"]["name"] for entry in records.audited("tool.started")}
    yield from (f"{call} acted with no entry" for call in set(records.effects) - started)


def no_stall_or_server_error(records):
    yield from map(str, records.surprises)


RULES = [
    no_prompt_lost,
    no_effect_twice,
    no_session_out_of_order,
    no_rejected_call_run,
    no_invalid_request,
    every_result_delivered,
    audit_chain_whole,
    no_stall_or_server_error,
]


def findings(records):
    """By the name of each rule that is broken."""
    return {rule.__name__: found for rule in RULES if (found := list(rule(records)))}


def figures(records):
    verdicts = {answer["call"]: answer["approve"] for answer in records.answers}
    unknown = {call for call in records.told if records.was_told(call, _UNKNOWN)}
    return {
        "prompts accepted": len(records.accepted),
        "sessions": len(records.sessions),
        "faults": len(records.faults),
        "model requests": len(records.requests),
        "model errors and cut streams": len(records.audited("reply.dropped")),
        "rescues": len(records.audited("run.rescued")),
        "effects": len(records.effects),
        "calls of unknown outcome": len(unknown),
        "of those, had acted": len(unknown & set(records.effects)),
        "approvals granted": sum(verdicts.values()),
        "approvals rejected": len(verdicts) - sum(verdicts.values()),
        "deliveries repeated": len(records.received) - len({d["run"] for d in records.received}),
        "audit entries": len(records.audit),
    } | dict(sorted(Counter(f"  {f['role']}: {f['fault']}" for f in records.faults).items()))


def report(folder):
    """Prints the figures and the verdict. Returns whether every rule holds."""
    records = Records(folder)
    for name, value in figures(records).items():
        print(f"{name:32}{value:8}")
    broken = findings(records)
    for rule in RULES:
        found, name = broken.get(rule.__name__, []), rule.__name__.replace("_", " ")
        print(f"FAILED  {name}: {len(found)}" if found else f"ok      {name}")
        for finding in found[:5]:
            print(f"          {finding}")
    return bool(records.accepted) and not broken


if __name__ == "__main__":
    sys.exit(0 if report(Path(sys.argv[1])) else 1)
