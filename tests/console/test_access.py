import re

import httpx2
from playwright.sync_api import expect

from console.browsing import button, was_told
from support.project import TOKEN

TOKENS = """
[tokens.acme]
secret = "the-token-of-acme"
scopes = ["read", "submit"]
tenant = "acme"

[tokens.boss]
secret = "the+token/of=the-boss"
scopes = ["approve"]

[tokens.sender]
secret = "the-token-of-a-sender"
scopes = ["submit"]
"""


def pages_offered(page):
    return page.get_by_role("navigation", name="Main").get_by_role("link")


def test_a_link_or_the_form_signs_in_and_the_token_stays_out_of_addresses(shop, visit):
    visitor = visit(shop(command="serve"))
    page = visitor.open("approvals", token=None)
    for wrong in "wrong", "wröng ☃":
        page.get_by_label("Token").fill(wrong)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("That token is not valid here.")
    page.get_by_label("Token").fill(f" {TOKEN} ")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()

    page.goto(f"{visitor.url}/#token=an-old-one")
    was_told(page, "You are still signed in as before.")
    page.reload()
    button(page, "Sign out").click()
    page.reload()
    expect(page.get_by_label("Token")).to_be_visible()

    page = visitor.open()
    assert page.url == f"{visitor.url}/#/"
    expect(page.get_by_text("No worker serves the queue")).to_be_visible()
    assert not [url for url in visitor.requests if TOKEN in url]


def test_each_token_gets_what_it_may_use(shop, visit, model, project):
    api = shop(TOKENS)
    model.plan("pay", [{"tools": [["refund", {"order": "A-1", "amount": 5}]]}])
    own = api.submit("Acme's refund plan:pay/a", tenant="acme")
    other = api.submit("Another customer's question", tenant="other")
    api.result(other)

    tenant, refused = visit(api), []
    tenant.context.on("response", lambda each: each.status == 403 and refused.append(each.url))
    page = tenant.open(token="the-token-of-acme")
    expect(page.get_by_text("1 approval waits for you.")).to_be_visible()
    expect(page.get_by_text("Answering needs a token with the scope")).to_be_visible()
    expect(pages_offered(page).filter(has_text="Webhooks")).to_have_count(0)
    for link in pages_offered(page).all():
        link.click()
        expect(link).to_have_attribute("aria-current", "page")
        expect(page.locator(".skeleton, .notice")).to_have_count(0)
        expect(page.get_by_text("Another customer")).to_have_count(0)
    assert refused == []
    page.goto(f"{tenant.url}/#/runs/{other}")
    expect(page.get_by_text("There is no run")).to_be_visible()

    page = visit(api).open(token="the+token/of=the-boss")
    expect(pages_offered(page)).to_have_text([re.compile("Approvals")])
    button(page, "Approve").click()
    assert api.result(own)["status"] == "succeeded"
    assert project.lines("refunds") == ["A-1 5.0 0"]

    page = visit(api).open(token="the-token-of-a-sender")
    page.get_by_label("Message").fill("Sent unseen")
    button(page, "Send").click()
    was_told(page, "Sent as run")
    assert api.runs()[0]["title"] == "Sent unseen"


def test_files_need_no_token_and_come_with_the_policy(project):
    project.configure('[api]\nrenderers = "mine.js"')
    checked = project.cli("check")
    assert checked.returncode == 2
    assert "api.renderers" in checked.stderr and "mine.js" in checked.stderr

    module = project.write("mine.js", "export default {};")
    with httpx2.Client(base_url=project.serve().base_url) as http:
        for path in "/", "/console/main.js", "/console/renderers.js":
            policy = http.get(path).raise_for_status().headers["content-security-policy"]
            assert "default-src 'none'" in policy and "unsafe" not in policy
        assert http.get("/console/renderers.js").text == module.read_text()
        etag = {"If-None-Match": http.get("/console/main.js").headers["etag"]}
        assert http.get("/console/main.js", headers=etag).status_code == 304
        for name in "..%2Fservice.py", "wakeloop.toml", "lib", "%00":
            assert http.get(f"/console/{name}").status_code == 404
        assert http.get("/v1/token").status_code == 401
