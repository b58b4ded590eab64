"""Everything in a Redis at one moment, and the rules that the store's keys must keep."""

import json
from collections import Counter

PREFIX = "wakeloop:"
ENDED = {"succeeded", "failed", "cancelled"}
_DUMP = """
local reads = {string = {'GET'}, hash = {'HGETALL'}, set = {'SMEMBERS'},
  list = {'LRANGE', 0, -1}, zset = {'ZRANGE', 0, -1, 'WITHSCORES'}}
local all = {}
for _, key in ipairs(redis.call('KEYS', '*')) do
  local kind = redis.call('TYPE', key).ok
  all[key] = {kind, redis.call(reads[kind][1], key, unpack(reads[kind], 2))}
end
return cjson.encode(all)
"""


def _pairs(flat):
    return dict(zip(flat[::2], flat[1::2], strict=True))


class Ledger(dict):
    """By key without the prefix. Hashes and sorted sets are dicts, and a missing key is empty."""

    def __init__(self, client):
        shapes = {"string": str, "list": list, "set": set, "hash": _pairs, "zset": _pairs}
        for key, (kind, value) in json.loads(client.eval(_DUMP, 0)).items():
            self[key.removeprefix(PREFIX)] = shapes[kind](value)

    def __missing__(self, key):
        return {}

    def under(self, family):
        """The keys named FAMILY:NAME, by name."""
        names = ((key.removeprefix(f"{family}:"), key) for key in self)
        return {name: self[key] for name, key in names if name != key and ":" not in name}

    def members(self, start):
        """Of all the keys that start so."""
        return [member for key in self if key.startswith(start) for member in self[key]]

    def check(self):
        self._check_indexes()
        self._check_leases()
        self._check_gates()
        self._check_that_every_run_will_move()

    def leftovers(self):
        """What must be gone once every run has ended."""
        starts = "leases", "timers", "due", "gate:", "ready:", "blocked"
        starts += "hold", "held:", "probed", "paused"
        keys = [key for key in self if key.startswith(starts) or key.endswith(":queue")]
        sessions = self.under("session").values()
        fields = [field for s in sessions for field in s.keys() & {"token", "lane", "rank"}]
        return [*keys, *fields, *self["approvals"]]

    def _check_indexes(self):
        runs, indexes = self.under("run"), self.under("runs:status").items()
        indexed = sorted((run, status) for status, members in indexes for run in members)
        assert indexed == sorted((run, fields["status"]) for run, fields in runs.items())
        assert self["runs"].keys() == runs.keys()
        lined_up = [run for key in self if key.endswith(":queue") for run in self[key]]
        unfinished = [run for run, fields in runs.items() if fields["status"] not in ENDED]
        assert Counter([*lined_up, *self["due"]]) == Counter(unfinished)
        unanswered = {k: a for k, a in self.under("approval").items() if a["state"] == "open"}
        assert self["approvals"].keys() == unanswered.keys()
        assert {approval["run"] for approval in unanswered.values()} <= set(unfinished)

    def _check_leases(self):
        held = {sid for sid, session in self.under("session").items() if "token" in session}
        assert self["leases"].keys() == held
        heads = {self[f"session:{sid}:queue"][0] for sid in held}
        assert self["runs:status:running"].keys() == heads

    def _check_gates(self):
        for gate, inside in self.under("gate").items():
            assert len(inside) <= max(int(self[f"run:{run}"]["width"]) for run in inside)
            assert not inside & self[f"gate:{gate}:line"].keys()
        for run in self["runs:status:running"]:
            if (gate := self[f"run:{run}"].get("gate")) and "owner" not in self[f"run:{run}"]:
                assert run in self[f"gate:{gate}"]
        for run in self.members("gate:"):
            fields = self[f"run:{run}"]
            assert fields["status"] not in ENDED
            assert self[f"gate:{fields['gate']}"], "a run stands in line at an empty gate"

    def _check_that_every_run_will_move(self):
        """The first run of each session is in exactly one place from which something wakes it."""
        for key in [key for key in self if key.endswith(":queue")]:
            sid, run = key.split(":")[1], self[key][0]
            fields, lane = self[f"run:{run}"], self[f"session:{sid}"].get("lane")
            hold = fields.get("hold")
            places = {
                "leased": sid in self["leases"],
                "offered": lane == "local" or (sid in self[f"ready:{lane}"]),
                "timed": run in self["timers"],
                "held": run in self[f"held:{hold}"] and hold in self["hold-timers"],
                "gated": run in self[f"gate:{fields.get('gate')}:line"],
            }
            assert sum(places.values()) == 1, (places, fields)
