"""A source that a user wrote, and mistakes in the configuration of any source."""

import sys
from unittest import mock

import pytest

from wakeloop.errors import ConfigError
from wakeloop_triggers.notifications.service import Notifications

SOURCE = """
from wakeloop.sources import Notification

async def count(inbox):
    number = int(await inbox.recall("last") or 0) + 1
    if number <= inbox.options["up_to"]:
        await inbox.put(Notification(id="unstorable", payload={"n": object()}))
        await inbox.put(Notification(id=str(number), payload={"n": number}))
        await inbox.remember("last", str(number))
        raise SystemExit("The connection broke.")

def blocking(inbox): ...
"""


async def test_a_failing_source_is_started_again_where_it_left_off(project, listening):
    project.write("mine.py", SOURCE)
    project.configure("""
        [notifications.counter]
        source = "mine:count"
        options = { up_to = 3 }
        prompt = "Number {{ payload.n + 0 }}"
    """)
    async with listening() as replica, listening():
        prompts = await replica.prompts(3)
        assert [prompt.prompt for prompt in prompts] == ["Number 1", "Number 2", "Number 3"]
        assert "unstorable cannot be used" in (await replica.reasons("counter", "refused"))[0]


MAILBOX = 'source = "imap"\nhost = "127.0.0.1"\nuser = "u"\npassword = "p"'


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('source = "redis_stream"', "Did you mean 'redis-stream'?"),
        ('source = "folder"', "needs path"),
        ('source = "folder"\npath = "x"\nstream = "y"', "takes no stream"),
        ('source = "redis-stream"\nstream = "x"\nurl = "localhost"', "url must start with"),
        ('source = "redis-stream"\nstream = "wakeloop:jobs"', "the stream for jobs"),
        ('source = "mine:blocking"', "must be an `async def`"),
        (f'{MAILBOX}\nca_file = "missing.pem"', "as ca_file"),
    ],
)
def test_a_mistake_names_its_table_and_its_fix(bare_project, table, message):
    bare_project.write("mine.py", SOURCE)
    bare_project.configure(f"[notifications.n]\n{table}")
    with pytest.raises(ConfigError, match=r"notifications\.n") as caught:
        Notifications(bare_project.app())
    assert message in str(caught.value)


def test_a_missing_extra_names_its_install_command(bare_project):
    bare_project.configure(f"[notifications.n]\n{MAILBOX}")
    with mock.patch.dict(sys.modules, imapclient=None):
        sys.modules.pop("wakeloop_triggers.notifications.mailbox", None)
        with pytest.raises(ConfigError, match=r"pip install '\.\[imap\]'"):
            Notifications(bare_project.app())
