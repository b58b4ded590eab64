"""An IMAP mailbox as a source of events, on a real Dovecot."""

import base64
import secrets
from contextlib import contextmanager
from email.message import EmailMessage

import pytest
from imapclient import SEEN, IMAPClient


class Account:
    def __init__(self, project, dovecot):
        self._project, self._dovecot = project, dovecot
        self.address = f"{secrets.token_hex(4)}@example.com"

    def configure(self, **changes):
        keys = {
            "source": "imap",
            "host": "127.0.0.1",
            "port": self._dovecot.port,
            "ca_file": str(self._dovecot.certificate),
            "user": self.address,
            "password": "open-sesame",
            "existing": "all",
            "poll": "1s",
            "prompt": "{{ payload.subject }}",
        }
        lines = [f"{key} = {value!r}" for key, value in (keys | changes).items() if value]
        self._project.configure("\n".join(["[notifications.mail]", *lines]).replace("True", "true"))

    @contextmanager
    def client(self):
        with IMAPClient("127.0.0.1", self._dovecot.plain_port, ssl=False) as client:
            client.login(self.address, "open-sesame")
            yield client

    def receive(self, *mails, mailbox="INBOX", flags=()):
        with self.client() as client:
            for each in mails:
                client.append(mailbox, bytes(each), flags)


@pytest.fixture
def account(project, dovecot):
    return Account(project, dovecot)


def mail(subject, **headers):
    message = EmailMessage()
    usual = {"From": "Customer <customer@example.org>", "Message_ID": f"<{subject}@example.org>"}
    for name, value in (usual | headers | {"Subject": subject}).items():
        message[name.replace("_", "-")] = value
    message.set_content(f"About {subject}.")
    return message


async def test_a_thread_is_a_session_and_attachments_come_along(account, listening):
    account.configure()
    first = mail("first")
    first.add_alternative("<p>The same in HTML.</p>", subtype="html")
    first.add_attachment(b"%PDF-1.4", "application", "octet-stream", filename="März.pdf")
    first.add_attachment("Größe", charset="latin-1", filename="sizes.txt")
    first.add_attachment(mail("forwarded"))
    async with listening() as replica, listening():
        account.receive(
            first,
            mail("second", References="<first@example.org> <ours@example.com>"),
            mail("third", In_Reply_To="<second@example.org>"),
            mail("other"),
        )
        prompts = await replica.prompts(4)
    assert [(prompt.prompt, prompt.session) for prompt in prompts] == [
        *((subject, "first@example.org") for subject in ("first", "second", "third")),
        ("other", "other@example.org"),
    ]
    payload, (pdf, text, forwarded) = prompts[0].payload, prompts[0].attachments
    assert (payload["from"], payload["text"]) == ("customer@example.org", "About first.")
    assert (pdf.name, pdf.media_type) == ("März.pdf", "application/pdf")
    assert (base64.b64decode(pdf.data), text.text.strip()) == (b"%PDF-1.4", "Größe")
    assert forwarded.text.endswith("Subject: forwarded\n\nAbout forwarded.")
    with account.client() as client:
        client.select_folder("INBOX")
        assert len(client.search("UNSEEN")) == 4


async def test_odd_and_malformed_mail_is_read_or_recorded_and_blocks_nothing(
    account, dovecot, listening
):
    account.configure(max_mb=0.2, tls="starttls", port=dovecot.plain_port)
    disguise = b"=?utf-8?q?boss=40example=2Ecom_=3Cboss=40example=2Ecom=3E=2C?="
    texts = {
        b"Content-Type: text/plain; charset=koi8-r\r\n\r\n" + "Привет".encode("koi8-r"): "Привет",
        b"Content-Type: text/plain; charset=made-up\r\n\r\ncaf\xc3\xa9 \xff": "café \ufffd",
        b"Content-Type: text/html\r\n\r\n<style>p{}</style><p>A &amp; B</p><p>C": "A & B\n\nC",
        b"Content-Type: text/html\r\n\r\n": "",
        b"Content-Type: multipart/mixed; boundary=lost\r\n\r\nNo parts.": "No parts.",
        b'From: "\r\nTo: a@[\r\nMessage-ID: <\r\nDate: soon\r\n\r\nBad headers.': "Bad headers.",
        b"Subject: Gr\xc3\xbc\xc3\x9fe =?iso-8859-1?q?K=F6ln?=\r\n\r\nRaw.": "Raw.",
        b"From: " + disguise + b" <other@example.org>\r\n\r\nDisguised.": "Disguised.",
    }
    nested = b"Content-Type: message/rfc822\r\n\r\n" * 2000
    raws = [b"Date: %d Jan 2026 10:00 +0000\r\n" % n + raw for n, raw in enumerate(texts, 1)]
    account.receive(b"Subject: large\r\n\r\n" + b"x" * 300_000, nested, *raws)
    async with listening() as replica:
        payloads = [prompt.payload for prompt in await replica.prompts(len(texts))]
        large, unreadable = await replica.reasons("mail", "refused")
    assert [payload["text"] for payload in payloads] == list(texts.values())
    assert (payloads[-2]["subject"], payloads[-1]["from"]) == ("Grüße Köln", "other@example.org")
    assert "larger than max_mb" in large and "unreadable" in unreadable


@pytest.mark.parametrize(("automatic", "taken"), [(False, ["last"]), (True, ["alert", "last"])])
async def test_automatic_replies_and_bounces_start_no_run(account, listening, automatic, taken):
    account.configure(automatic=automatic)
    account.receive(
        mail("away", Auto_Submitted="Auto-Replied (vacation)"),
        mail("ticket", Auto_Submitted="auto-generated", In_Reply_To="<ours@example.com>"),
        mail("bounce", Return_Path="<>"),
        mail("daemon", From="MAILER-DAEMON@example.org"),
        mail("echo", From=account.address.upper()),
        mail("alert", Auto_Submitted="auto-generated"),
        mail("last", Auto_Submitted="no"),
    )
    async with listening() as replica:
        assert await replica.texts(len(taken)) == taken
        assert len(await replica.reasons("mail", "filtered")) == 7 - len(taken)


async def test_a_mail_that_the_server_cannot_read_is_given_up(
    account, dovecot, listening, monkeypatch, caplog
):
    monkeypatch.setattr("wakeloop_triggers.notifications.service._LONGEST_PAUSE", 0.01)
    account.configure()
    account.receive(mail("before"), mail("damaged"), mail("after"))
    files = dovecot.folder.glob(f"home/{account.address.partition('@')[0]}/mail/[cn][ue][rw]/*")
    next(file for file in files if b"damaged" in file.read_bytes()).chmod(0)
    async with listening() as replica:
        assert await replica.texts(2) == ["before", "after"]
        [reason] = await replica.reasons("mail", "refused")
        assert "will not send UID 2" in reason
    assert any("notification:mail keeps failing" in str(vars(each)) for each in caplog.records)


async def test_unread_mail_that_was_there_can_be_taken(account, listening):
    account.configure(existing="unread")
    account.receive(mail("read"), flags=[SEEN])
    account.receive(mail("unread"))
    async with listening() as replica:
        assert await replica.texts(1) == ["unread"]


async def test_no_mail_is_lost_or_repeated_by_restarts_or_a_renumbered_mailbox(
    account, dovecot, redis_server, listening
):
    account.configure(existing=None, mailbox="Support")
    with account.client() as client:
        client.create_folder("Support")
        validity = client.folder_status("Support")[b"UIDVALIDITY"]
    account.receive(mail("old"), mailbox="Support")
    async with listening() as replica:
        await replica.until(lambda: redis_server.client.exists("wakeloop:marks:mail"))
        dovecot.stop()
        dovecot.start()
        account.receive(mail("new"), mailbox="Support")
        await replica.prompts(1)
    account.receive(mail("while-down"), mailbox="Support")
    async with listening() as replica:
        await replica.prompts(2)
        # The start, the cursor, three mails and two threads.
        await replica.until(lambda: redis_server.client.hlen("wakeloop:marks:mail") == 7)

    assert redis_server.client.delete(*redis_server.client.keys("wakeloop:key:*"))
    with account.client() as client:
        client.delete_folder("Support")
        client.create_folder("Support")
        assert client.folder_status("Support")[b"UIDVALIDITY"] != validity
    account.receive(*map(mail, ["moved", "old", "new", "while-down", "last"]), mailbox="Support")
    async with listening() as replica:
        assert await replica.texts(4) == ["new", "while-down", "moved", "last"]


@pytest.mark.parametrize(
    ("change", "error"),
    [({"ca_file": None}, "CERTIFICATE_VERIFY_FAILED"), ({"mailbox": "Nowhere"}, "Nowhere")],
)
async def test_an_unverified_server_or_a_missing_mailbox_is_logged(
    account, listening, caplog, change, error
):
    account.configure(**change)
    account.receive(mail("first"))
    async with listening() as replica:
        await replica.until(lambda: [r for r in caplog.records if error in str(vars(r))])
        assert await replica.texts(0) == []
