"""The short form of docs/campaign.md, and proof that it can fail."""

import pytest

from campaign import faults
from campaign.checker import Records, figures, findings
from campaign.conductor import SHORT, Campaign, Form

pytestmark = pytest.mark.timeout(900)


async def test_a_fleet_under_every_kind_of_fault_loses_and_repeats_nothing(tmp_path):
    await Campaign(tmp_path, SHORT, seed=1).run()

    records = Records(tmp_path)
    assert findings(records) == {}
    seen = figures(records)
    assert (seen["prompts accepted"], seen["sessions"]) == (SHORT.runs, SHORT.sessions)
    assert seen["faults"] >= SHORT.faults - 1  # A purge may find the queue empty.
    assert seen["rescues"] and seen["approvals granted"] and seen["approvals rejected"]


async def test_without_fencing_a_thawed_worker_repeats_an_effect_and_the_checker_sees_it(tmp_path):
    form = Form(runs=240, sessions=240, faults=4, slots=8, minutes=5, kinds=faults.FREEZES)

    await Campaign(tmp_path, form, seed=1).run(fencing=False)

    assert "acted 2 times" in findings(Records(tmp_path))["no_effect_twice"][0]
