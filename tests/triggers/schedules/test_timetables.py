"""When schedules fire, as `wakeloop schedules --next` prints it."""

import json
import os
from datetime import UTC, datetime, timedelta

import pytest

from wakeloop.errors import ConfigError
from wakeloop_triggers.cli.commands.schedules import show
from wakeloop_triggers.schedules.service import Schedules

FRIDAY = "2027-01-01T00:00:00Z"
BERLIN, NEW_YORK = 'timezone = "Europe/Berlin"', 'timezone = "America/New_York"'


@pytest.fixture
def times(bare_project, capsys):
    def preview(table, count, start=FRIDAY):
        bare_project.configure(f"[schedules.it]\n{table}")
        show(count=count, start=start, json=True)
        return json.loads(capsys.readouterr().out)["it"]

    return preview


@pytest.mark.parametrize(
    ("cron", "days"),
    [
        *((f"0 9 * * {sunday}", ["01-03", "01-10"]) for sunday in ["0", "7", "SUN", "sun-sun"]),
        ("0 9 10 * 1", ["01-04", "01-10", "01-11", "01-18"]),
        ("0 9 * * 1-5", ["01-01", "01-04", "01-05"]),
        ("0 9 * * Mon-Sun", ["01-01", "01-02", "01-03", "01-04"]),
        ("0 9 * * 6-0,wed", ["01-02", "01-03", "01-06", "01-09"]),
        ("0 9 * * sun-mon", ["01-03", "01-04", "01-10"]),
        ("0 9 L jan,FEB *", ["01-31", "02-28"]),
        ("0 9 * * mon#2", ["01-11", "02-08"]),
        ("0 9 31 2 mon", ["02-01", "02-08"]),
        (" @Daily ", ["01-02", "01-03"]),
        ("@weekly", ["01-03", "01-10"]),
        ("@monthly", ["02-01", "03-01"]),
    ],
)
def test_cron_means_what_it_does_in_a_crontab(times, cron, days):
    assert [time[5:10] for time in times(f'cron = "{cron}"', len(days))] == days


@pytest.mark.parametrize(
    ("table", "start", "expected"),
    [
        (
            f'cron = "30 2 * * *"\n{BERLIN}',
            "2027-03-27T00:00Z",
            ["03-27T02:30:00+01:00", "03-28T03:00:00+02:00", "03-29T02:30:00+02:00"],
        ),
        (
            f'cron = "30 2 * * *"\n{BERLIN}',
            "2027-10-30T12:00Z",
            ["10-31T02:30:00+02:00", "11-01T02:30:00+01:00"],
        ),
        (f'cron = "30 1 * * *"\n{NEW_YORK}', "2027-11-07T01:10-05:00", ["11-08T01:30:00-05:00"]),
        (
            f'cron = "@hourly"\n{BERLIN}',
            "2027-10-31T01:30+02:00",
            ["10-31T02:00:00+02:00", "10-31T02:00:00+01:00", "10-31T03:00:00+01:00"],
        ),
        (
            f'every = "1d"\n{BERLIN}',
            "2027-03-27T12:00Z",
            ["03-28T01:00:00+01:00", "03-29T02:00:00+02:00"],
        ),
    ],
)
def test_a_change_of_the_clocks_neither_drops_nor_doubles_a_tick(times, table, start, expected):
    assert times(table, len(expected), start) == [f"2027-{time}" for time in expected]


def test_intervals_count_from_the_epoch(times):
    assert times('every = "7m"', 1, "1970-01-01T01:00") == ["1970-01-01T01:03:00+00:00"]
    assert times('every = "1.5s"', 2) == [
        "2027-01-01T00:00:01.500+00:00",
        "2027-01-01T00:00:03+00:00",
    ]


@pytest.mark.parametrize(
    "at", ["2027-05-17T09:00:00", '"2027-05-17 09:00"', "2027-05-17T07:00:00Z"]
)
def test_at_is_in_the_schedules_zone_unless_it_has_an_offset(times, at):
    assert times(f"at = {at}\n{BERLIN}", 3) == ["2027-05-17T09:00:00+02:00"]
    assert times(f"at = {at}\n{BERLIN}", 3, "2027-05-17T07:00Z") == []


def test_jitter_spreads_schedules_alike_in_every_process_and_needs_no_redis(bare_project):
    os.environ["WAKELOOP_REDIS_URL"] = f"unix://{bare_project.folder}/absent.sock"
    table = 'cron = "@daily"\njitter = "10m"\n'
    bare_project.configure("".join(f"[schedules.s{n}]\n{table}" for n in range(20)))
    command = "schedules", "--next", 1, "--from", "2027-01-01T12:00:00Z", "--json"
    first, second = (json.loads(bare_project.cli(*command).stdout) for _ in range(2))
    assert first == second
    midnight = datetime(2027, 1, 2, tzinfo=UTC)
    delays = {datetime.fromisoformat(time) - midnight for [time] in first.values()}
    assert len(delays) > 15
    assert timedelta() <= min(delays) < max(delays) <= timedelta(minutes=10)
    assert bare_project.cli("schedules", "--from", "soon").returncode == 2


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('cron = "0 0 30 2 *"', "never fire"),
        ('cron = "0 0 */31 2 mon#5"', "never fire"),
        ('cron = "0 0 9 * * *"', "five fields"),
        ('cron = ""', "five fields"),
        ('cron = "0 24 * * *"', "bad hour. Use 0-23"),
        ('cron = "0 0 * * fri-mon"', "cannot wrap around"),
        ('cron = "@dayly"', "Did you mean '@daily'"),
        ('cron = "@daily"\ntimezone = "Europe/Berln"', "Did you mean 'Europe/Berlin'"),
        ('cron = "@daily"\ntimezone = "berlin"', "Europe/Berlin"),
        ('cron = "@daily"\ntimezone = "Europe"', "not an IANA time zone"),
        ('cron = "@daily"\nevery = "1h"', "exactly one of"),
        ('prompt = "Hello"', "exactly one of"),
        ('every = "1ms"', "at least"),
        ("at = 09:00:00", "datetime"),
        ('every = "1h"\nprompt = "{{ last_sucess }}"', "Did you mean 'last_success'"),
        ('every = "1h"\nprompt = "{{ item }}"', "unknown variable 'item'"),
        ('every = "1h"\nagent = "nobody"', "no agent"),
        ('every = "1h"\nmissed = "all"\noverlap = "skip"', "would drop"),
        ('every = "1h"\nitems = "absent:rows"', "cannot import"),
        ('every = "1h"\nitems = "json:loads"', "needs no argument"),
    ],
)
def test_a_mistake_names_its_schedule_and_the_fix(bare_project, table, message):
    sound = 'every = "1h"\nprompt = "Hello"'
    bare_project.configure(
        f"[schedules.a]\n{sound}\n[schedules.it]\n{table}\n[schedules.z]\n{sound}"
    )
    with pytest.raises(ConfigError, match=f"schedules.it.*{message}"):
        Schedules(bare_project.app())
