import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from lab import pb, until
from lab.browser import browser_page
from lab.cli import tenure

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
# One script measures it all, since the page redraws its rows between two.
LAYOUT = """() => {
    const all = selector => [...document.querySelectorAll(selector)];
    const lines = node => {
        const text = document.createRange();
        text.selectNodeContents(node);
        return text.getClientRects().length;
    };
    const sticksOut = node => node.getBoundingClientRect().right > node.parentElement.getBoundingClientRect().right;
    return {
        split: all("th, td.number, time").filter(node => lines(node) > 1).map(node => node.textContent),
        cut: all("th, td").filter(node => node.scrollWidth > node.clientWidth).map(node => node.textContent),
        stickingOut: all("main .pill").filter(sticksOut).map(node => node.textContent),
        tall: all("tr, main li").filter(node => node.offsetHeight > 160).length,
        pageFits: document.documentElement.scrollWidth <= innerWidth,
    };
}"""
TIDY = {"split": [], "cut": [], "stickingOut": [], "tall": 0, "pageFits": True}


def recorded(broker, group):
    return broker.api.stub.GetHistory(pb.GetHistoryRequest(group=group)).terms


@pytest.fixture
def page():
    with browser_page() as page:
        yield page


def test_it_follows_an_election_and_shows_markup_as_text(lab, page):
    broker = lab.broker()
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.goto(f"http://{broker.address}/")
    expect(page.locator("#no-groups")).to_contain_text(f"tenure campaign billing --broker {broker.address}")

    group = f"<i>{MARKUP}"
    first = lab.session(broker, MARKUP).join(group, value=MARKUP)
    token = first.elected()
    second = lab.session(broker, "second").join(group, priority=7)
    second.expect("waiting")
    cells = page.locator("tr.group td")
    expect(cells).to_contain_text([group, MARKUP + MARKUP, str(token), "s", "1"])
    page.locator("tr.group a").click()
    expect(page.locator("#queue li")).to_contain_text([MARKUP, "secondpriority 7"])
    expect(page.locator("#terms li")).to_contain_text([MARKUP])
    assert page.locator("main img, main b, main i").count() == 0

    first.leave()
    expect(cells).to_contain_text([group, "second", str(second.elected()), "s", "0"])
    expect(page.locator("#terms .pill")).to_have_text(["leading", "resigned"])
    assert not errors
    assert all(url.startswith(f"http://{broker.address}/") for url in requests)


def test_it_shows_who_is_waited_for_and_fits_long_names_at_every_width(lab, page):
    """G9"""
    broker = lab.broker()
    group = "W" * 255
    leader = lab.session(broker, "M" * 255).join(group, value="V" * 1024)
    leader.elected()
    successor = lab.session(broker, "next").join(group)
    successor.expect("waiting")
    page.goto(f"http://{broker.address}/?group={group}")
    row, pill = page.locator("tr.group"), page.locator("tr.group .pill")
    expect(page.locator("#terms li")).to_have_count(1)
    expect(pill).to_have_count(0)

    lab.cli(broker, "transfer", group)
    expect(pill).to_have_text("being waited for")
    expect(row).to_contain_text("to stop (transferred)")
    for width in [1240, 760, 640, 390, 360]:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(LAYOUT) == TIDY, width
    leader.leave()
    expect(row).to_contain_text(str(successor.elected()))
    expect(pill).to_have_count(0)


def test_a_link_shows_both_brokers_terms_with_clock_times_and_gaps(lab, store, page):
    one, other = lab.broker(store), lab.broker(store)
    first = lab.session(one, "first").join("eu/a&b")
    first.elected()
    lab.session(one, "bystander").join("us/billing").elected()
    page = page.context.browser.new_page(timezone_id="Asia/Kolkata")
    page.goto(f"http://{other.address}/")
    page.get_by_label("Search groups").fill("a&")
    page.get_by_role("link", name="eu/a&b").click()
    first.leave()
    expect(page.locator("#terms li").first).to_contain_text("No leader for")
    lab.session(other, "second").join("eu/a&b").elected()
    expect(page.locator("#terms li")).to_contain_text(["secondleading", "No leader for", "firstresigned"])
    began = datetime.fromtimestamp(recorded(other, "eu/a&b")[0].began_ms / 1000, UTC)
    time = page.locator("#terms li").last.locator("time").first
    expect(time).to_contain_text(f"{began.astimezone(ZoneInfo('Asia/Kolkata')):%F %T}")
    page.get_by_label("UTC").check()
    page.get_by_label("Who led at").fill("2020-01-01T03:00")
    expect(page.locator("#answer")).to_have_text("Nothing is recorded of who led at 2020-01-01 03:00:00.")

    # The link is opened on the other broker, in another zone, after both have restarted.
    link = page.url.replace(other.address, one.address).replace("2020-01-01T03%3A00%3A00.000", f"{began:%FT%T.%f}"[:-3])
    until(lambda: len(recorded(one, "eu/a&b")) == 2, "the second term's record")
    other.kill()
    one.restart()
    page = page.context.browser.new_page(timezone_id="America/Lima")
    page.goto(link)
    expect(page.get_by_label("Search groups")).to_have_value("a&")
    expect(page.locator("#answer")).to_have_text(f"first led at {began:%F %T}.")
    expect(page.locator("#terms [aria-current]")).to_contain_text("firstresigned")
    expect(page.locator("main")).not_to_contain_text("bystander")


def test_it_works_by_keyboard_and_keeps_the_focus_while_rows_come_and_go(lab, page):
    broker = lab.broker()
    session = lab.session(broker, "a")
    session.join("m").elected()
    page.goto(f"http://{broker.address}/")
    link = page.get_by_role("link", name="m", exact=True)
    expect(link).to_be_visible()
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    expect(link).to_be_focused()
    earlier = session.join("b")
    expect(page.locator("tr.group a")).to_have_text(["b", "m"])
    expect(link).to_be_focused()
    earlier.leave()
    expect(page.locator("tr.group a")).to_have_text(["m"])
    expect(link).to_be_focused()

    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="m", exact=True)).to_be_focused()
    expect(link).to_have_attribute("aria-current", "true")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#group-panel")).to_be_hidden()
    expect(link).to_be_focused()
    page.go_back()
    expect(page.locator("#terms li")).to_contain_text(["leading"])


def test_it_shows_leaderless_groups_and_drains_and_finds_a_group_that_has_gone(lab, page):
    broker = lab.broker()
    crashed = lab.session(broker, "a", lease_ms=1000)
    crashed.join("reports").elected()
    crashed.stop_renewing()
    lab.session(broker, "web-1:7").join("billing").elected()
    tenure("drain", "web-1", f"--broker={broker.address}")
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"http://{broker.address}/")
    expect(page.locator("#drains li")).to_contain_text(["web-1"])
    expect(page.locator("tr.group", has_text="billing").locator(".pill")).to_have_text("drained")
    expect(page.locator("#leaderless li")).to_have_text([re.compile(r"reportsexpiredsince \d{4}-.*lease ran out")])
    expect(page.locator("#count-leaderless")).to_have_text("1")

    page.get_by_label("Search groups").fill("reports")
    expect(page.locator("#no-groups")).to_contain_text("No group with a candidate matches")
    page.get_by_role("link", name="Show the history of").click()
    expect(page.locator("#group-notices")).to_contain_text("Without a leader since")
    expect(page.locator("#terms li")).to_contain_text(["No leader for", "aexpired"])
    assert page.evaluate(LAYOUT) == TIDY


def test_a_set_is_one_entry_that_opens_to_its_shards(lab, page):
    broker = lab.broker()
    for name in "ab":
        lab.cli(broker, "campaign", "mail", "--shards=4", f"--id={name}")
    lab.session(broker, "c").join("mailer").elected()
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"http://{broker.address}/")
    names = page.locator("tr.group a")
    expect(page.locator("tr.set .share")).to_have_text([re.compile("^[ab]2$")] * 2)
    expect(page.locator("tr.set")).to_contain_text("4 of 4 shards led")
    expect(names).to_have_text(["mail", "mailer"])
    assert page.evaluate(LAYOUT) == TIDY

    names.first.click()
    page.reload()
    expect(names).to_have_text([f"mail/{shard}" for shard in range(4)])
    expect(page.locator("#members li")).to_have_text([re.compile("^[ab]2$")] * 2)
    names.first.click()
    expect(page.locator("#terms li").first).to_contain_text("leading")
    page.get_by_role("link", name="All groups").click()
    expect(names).to_have_text(["mail", "mailer"])


def test_it_searches_and_pages_through_100_000_groups(lab, page):
    broker = lab.broker(None, "--log-level=warn")
    session = lab.session(broker, "many", lease_ms=60_000)
    session.join_all([f"shard-{index:06}" for index in range(100_000)])
    session.expect_many(100_000, "elected", timeout=120)
    page.goto(f"http://{broker.address}/")
    names = page.locator("tr.group a")
    expect(page.locator("#count-groups")).to_have_text("100,000")
    expect(names).to_have_count(50)
    page.get_by_role("button", name="Next").click()
    expect(names.first).to_have_text("shard-000050")
    page.reload()
    expect(names.first).to_have_text("shard-000050")
    page.get_by_role("button", name="Previous").click()
    expect(names.first).to_have_text("shard-000000")
    page.get_by_label("Search groups").press_sequentially(" RD-09999")
    expect(names).to_have_text([f"shard-09999{digit}" for digit in range(10)])


def test_it_says_when_its_data_is_stale(lab, store, page):
    link = lab.link(store.servers)
    broker = lab.broker(store.via(link.address))
    lab.session(broker, "only").join("billing").elected()
    page.goto(f"http://{broker.address}/")
    health, stale = page.locator("#health"), page.locator("#stale")
    expect(page.locator("tr.group")).to_contain_text("only")
    expect(health).to_have_text("Serving")
    expect(stale).to_be_hidden()

    link.cut()
    expect(health).to_have_text("Not serving")
    expect(stale).to_contain_text("Stale data")
    expect(page.locator("tr.group")).to_contain_text("only")
    link.heal()
    expect(stale).to_be_hidden()

    broker.freeze()
    expect(health).to_have_text("Unreachable")
    expect(stale).to_contain_text("Stale data")
