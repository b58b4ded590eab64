"""A made-up GitHub `issues` event of real size, and the headers that GitHub would send."""

import hmac
import json
import uuid
from pathlib import Path

SECRET = "a-github-secret-for-tests"
ISSUE_FILE = Path(__file__).with_name("github_issue.json")


def issue_event(number=None, action="opened", **issue):
    event = json.loads(ISSUE_FILE.read_bytes()) | {"action": action}
    event["issue"] |= issue | ({"number": number} if number else {})
    return event


def signed_headers(body, secret=SECRET, event="issues", delivery=None):
    """Each call is a new delivery, unless `delivery` is given."""
    return {
        "Content-Type": "application/json",
        "User-Agent": "GitHub-Hookshot/0000000",
        "X-GitHub-Event": event,
        "X-GitHub-Delivery": delivery or str(uuid.uuid4()),
        "X-Hub-Signature-256": "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex(),
    }


def signed(payload, **options):
    """Keywords for a client's `post`."""
    body = json.dumps(payload, separators=(",", ":"), ensure_ascii=False).encode()
    return {"content": body, "headers": signed_headers(body, **options)}
