"""The link that signs a person in to the web console."""

from urllib.parse import quote


def sign_in_link(url: str, token: str) -> str:
    """A browser sends no server what follows the #, so the token reaches no access log."""
    return f"{url.rstrip('/')}/#token={quote(token, safe='')}"
