"""A web page from another origin can neither read nor steer a broker."""

import http.server
import threading

import pytest
from playwright.sync_api import expect

from access.calls import code, fetch
from lab import pb
from lab.browser import browser_page
from lab.policy import bearer, token, write_policy

EVICT = "/tenure.v1.Leadership/Evict"
EVICTION = pb.EvictRequest(group="g", candidate="leader").SerializeToString()
FRAMED = bytes([0, 0, 0, 0, len(EVICTION)]) + EVICTION

# Tries each way in which a page can make a request, and returns those that gave it something.
TRY_EVERYTHING = """async ([broker, evict, body]) => {
    const load = (tag, path) => new Promise((resolve, reject) => document.body.append(
        Object.assign(document.createElement(tag), {src: broker + path, onload: resolve, onerror: reject})));
    const post = (mode, type) =>
        fetch(broker + evict, {method: 'POST', mode, body: new Uint8Array(body), headers: {'content-type': type}});
    await Promise.allSettled([
        post('no-cors', 'application/grpc'), post('no-cors', 'text/plain'), post('cors', 'application/grpc'),
        post('cors', 'application/grpc-web')]);
    const reads = {
        state: fetch(broker + '/api/state').then(response => response.ok || Promise.reject()),
        script: load('script', '/dashboard.js'),
        image: load('img', '/icon.svg'),
    };
    const results = await Promise.allSettled(Object.values(reads));
    return Object.keys(reads).filter((_, index) => results[index].status === 'fulfilled');
}"""


class Blank(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("content-type", "text/html")
        self.end_headers()
        self.wfile.write(b"<body></body>")


@pytest.fixture
def other_port():
    """The port of a web server that is not the broker."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Blank) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


def test_chromium_gives_other_origins_nothing(lab, authority, other_port):
    # Only over TLS does a browser speak HTTP/2, as gRPC needs.
    plain, secure = lab.broker(), authority.broker()
    leaders = [lab.session(address, "leader", 30_000).join("g") for address in (plain, secure.socket_address)]
    for leader in leaders:
        leader.elected()

    with browser_page("--host-resolver-rules=MAP other.test 127.0.0.1", "--ignore-certificate-errors") as page:

        def gained(origin, broker):
            page.goto(origin)
            return page.evaluate(TRY_EVERYTHING, [broker, EVICT, list(FRAMED)])

        for broker in (f"http://{plain.address}", f"https://{secure.address}"):
            assert gained(f"{broker}/healthz", broker) == ["state", "script", "image"]
            for host in ("other.test", "127.0.0.1"):
                assert gained(f"http://{host}:{other_port}", broker) == []
        # After DNS rebinding, the broker's port is the page's own origin.
        rebound = f"http://other.test:{plain.port}"
        assert gained(rebound, rebound) == []

        page.goto(f"http://other.test:{other_port}")
        page.set_content(f'<a href="http://{plain.address}/">a runbook may link to the dashboard</a>')
        page.click("a")
        expect(page.get_by_text("leader", exact=True).first).to_be_visible()

    for broker in (plain, secure):
        assert broker.api.queue("g") == ["leader"]
        assert "eviction" not in "".join(broker.process.stderr.history())


def sign_in(page, text):
    expect(page.get_by_label("Bearer token")).to_be_focused()
    page.get_by_label("Bearer token").fill(text)
    page.keyboard.press("Enter")


def test_the_form_says_why_a_token_is_refused_and_who_is_signed_in(lab, policy):
    write_policy(policy, root={"campaign": "*"}, viewer={"observe": "mine"}, nobody={})
    broker = lab.broker(None, f"--policy={policy}")
    session = lab.session(broker, "leader", 30_000, metadata=bearer("root"))
    session.join_all(["mine/1", "theirs/1"])
    session.expect_many(2, "elected")
    with browser_page() as page:
        # A Basic challenge would make a browser with a window open its own prompt.
        challenges = set()
        page.on("response", lambda response: challenges.add(response.headers.get("www-authenticate")))
        page.goto(f"http://{broker.address}/?group=mine/1")
        refusal = page.locator("#refusal")
        expect(refusal).to_contain_text("this broker needs credentials")
        sign_in(page, token("stranger"))
        expect(refusal).to_have_text("Not signed in: the bearer token is unknown.")
        sign_in(page, "pässword")
        expect(refusal).to_contain_text("one word of printable ASCII")
        sign_in(page, f" {token('viewer')} ")
        expect(page.locator("#caller")).to_have_text("Signed in as viewer")
        page.reload()
        expect(page.locator("#terms li")).to_contain_text(["leader"])
        assert "theirs" not in page.content()
        assert "hunter2" not in page.url + page.content()

        write_policy(policy, root={"campaign": "*"}, rotated={"observe": "other"}, nobody={})
        expect(refusal).to_contain_text("You have been signed out: the bearer token is unknown")
        expect(page.locator("main")).to_be_hidden()
        sign_in(page, token("rotated"))
        expect(page.locator("#no-groups")).to_contain_text("You may see only names that start with other")
        expect(page.locator("#group-notices")).to_contain_text("lacks the right observe")
        assert "theirs" not in page.content()
        expect(page.locator("#terms li")).to_have_count(0)
        page.get_by_role("button", name="Sign out").click()
        sign_in(page, token("nobody"))
        expect(page.locator("#no-groups")).to_contain_text("has no right to observe any group")
        assert challenges == {None, 'Bearer realm="Tenure"'}


def test_an_anonymous_visitor_can_sign_in_to_see_more(lab, policy):
    write_policy(policy, anonymous={"observe": "public"}, root={"campaign": "*"})
    broker = lab.broker(None, f"--policy={policy}")
    lab.session(broker, "leader", 30_000, metadata=bearer("root")).join("private").elected()
    with browser_page() as page:
        page.goto(f"http://{broker.address}/login")
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator("#caller")).to_have_text("Not signed in")
        expect(page.locator("#no-groups")).to_contain_text("No group that you may see has a candidate")
        page.locator("header").get_by_role("button", name="Sign in").click()
        sign_in(page, token("root"))
        expect(page.locator("tr.group a")).to_have_text(["private"])


def test_each_defence_holds_without_the_browsers_own(lab):
    broker = lab.broker(None, "--allow-host=Tenure.example.org")
    for headers, status in [
        ({"host": f"localhost:{broker.port}", "origin": f"http://localhost:{broker.port}"}, 200),
        ({"host": "[::1]:8080"}, 200),
        ({"host": "tenure.example.org."}, 200),
        ({"host": "localhost.other.test"}, 403),
        ({"host": "not a host"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "same-site"}, 403),
        ({"sec-fetch-site": "cross-site", "sec-fetch-mode": "navigate", "sec-fetch-dest": "iframe"}, 403),
    ]:
        page = fetch(broker, "/", headers)
        assert page.status == status, headers
        assert not [name for name in page.headers if name.startswith("access-control")]

    assert fetch(broker, EVICT, {"content-type": "application/grpc"}, "POST", body=FRAMED).status == 415
    assert fetch(broker, "/api/state", method="OPTIONS").status == 405
    assert code(broker.api, EVICT, EVICTION, (("origin", "https://other.test"),)) == "PERMISSION_DENIED"
    assert code(broker.api, EVICT, EVICTION) == "NOT_FOUND"
