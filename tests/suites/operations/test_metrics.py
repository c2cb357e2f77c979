import json
import re

from lab import pb
from lab.cli import tenure
from lab.paths import ROOT, TOOLS
from lab.process import run
from lab.waiting import until

RULES = ROOT / "deploy/alerts.yml"


def test_metrics_count_handovers_and_expiries_without_users_text(lab, store):
    broker = lab.broker(store)
    first, second = lab.session(broker, "private-id").join("private-group"), lab.session(broker, "b", lease_ms=2000)
    first.elected()
    successor = second.join("private-group")
    successor.expect("waiting")
    before = broker.metrics()
    assert (before["tenure_sessions"], before["tenure_candidacies"], before["tenure_leaderless_groups"]) == (2, 2, 0)
    assert 5 < before["tenure_safe_until_margin_seconds"] < 15
    assert before['tenure_store_latency_seconds_count{operation="write"}'] == 2

    first.leave()
    successor.elected()
    second.stop_renewing()
    successor.expect("lost")
    after = until(lambda: (now := broker.metrics())["tenure_leaderless_groups"] == 1 and now, "a leaderless group")
    assert after['tenure_handover_seconds_count{reason="resigned"}'] == 1
    assert after['tenure_terms_ended_total{reason="expired"}'] == after["tenure_lease_expiries_total"] == 1
    assert after["tenure_terms_begun_total"] == 2
    assert "private" not in broker.get("/metrics")[1]
    used_by_alerts = set(re.findall(r"tenure_\w+", RULES.read_text()))
    assert used_by_alerts <= {name.split("{")[0] for name in after}


def test_promtool_accepts_the_alert_rules():
    result = run(TOOLS / "bin/promtool", "check", "rules", RULES)
    assert result.returncode == 0, result.stdout + result.stderr


def check_alert(lab, name, *cases):
    """Each case is a minute-by-minute set of series, and whether the alert then fires at the seventh minute."""

    def case(series, firing):
        expr = f'count(ALERTS{{alertname="{name}", alertstate="firing"}})'
        check = {"expr": expr, "eval_time": "7m", "exp_samples": [{"labels": "{}", "value": 1}] if firing else []}
        inputs = [{"series": labels, "values": values} for labels, values in series.items()]
        return {"interval": "1m", "input_series": inputs, "promql_expr_test": [check]}

    file = lab.folder() / "cases.json"
    file.write_text(json.dumps({"rule_files": [str(RULES)], "tests": [case(*each) for each in cases]}))
    result = run(TOOLS / "bin/promtool", "test", "rules", file)
    assert result.returncode == 0, result.stdout + result.stderr


def test_only_a_long_wait_for_a_leader_raises_its_alert(lab):
    series = 'tenure_stopping_leaders{instance="a"}'
    check_alert(lab, "TenureLeaderSlowToStop", ({series: "0 1x7"}, True), ({series: "1 1 1 1 0 1 1 1"}, False))


def test_a_dead_broker_raises_an_alert_and_another_dead_target_does_not(lab):
    up, serving = 'up{job="pods",instance="a"}', 'tenure_serving{job="pods",instance="a"}'
    died = {up: "1 1 0x5", serving: "1 1 stale"}
    restarted = {up: "1x5 0 1", serving: "1x5 stale 1"}
    never_started = {'up{job="tenure",instance="a"}': "0x7"}
    check_alert(lab, "TenureBrokerDown", (died, True), (never_started, True), (restarted, False), ({up: "0x7"}, False))
    check_alert(lab, "TenureNoBroker", ({serving: "1 1 stale"}, True), (restarted, False))


def test_only_a_dip_of_the_margin_raises_its_alert_whatever_its_usual_size(lab):
    def case(margins, firing):
        return {"tenure_safe_until_margin_seconds": margins, "tenure_serving": "1x7"}, firing

    check_alert(lab, "TenureProofRunningOut", case("7x5 2 7", True), case("7x5 6 7", False), case("0.9x7", False))


def test_lost_history_raises_an_alert(lab):
    dropped, failing = "tenure_history_dropped_total", "tenure_history_failing"
    cases = [({dropped: "0x3 9x3"}, True), ({failing: "0 1x6"}, True), ({dropped: "9x7", failing: "0x6 1"}, False)]
    check_alert(lab, "TenureHistoryIncomplete", *cases)


def test_the_alert_for_leaderless_groups_fires_for_failures_and_not_for_good_order(lab, store):
    """The rules are given what two real brokers report in each case."""
    doomed, survivor = lab.broker(store), lab.broker(store)
    scrapes = []

    def settle(expected, firing):
        def names():
            return {it.name: it.cause for it in survivor.api.stub.ListLeaderless(pb.ListLeaderlessRequest()).groups}

        until(lambda: names() == expected, f"the leaderless groups to be {expected}")
        count = survivor.metrics()["tenure_leaderless_groups"]
        assert count == len(expected)
        scrapes.append(({'tenure_leaderless_groups{job="tenure",instance="b"}': f"{count}x7"}, firing))

    # Whatever would raise a false alarm for this group has happened before the next group's alarm.
    tidy = lab.session(doomed, "a").join("left-in-order")
    tidy.elected()
    survivor.api.observe("left-in-order")
    tidy.leave()
    crashed = lab.session(doomed, "a", lease_ms=1000)
    crashed.join("all-dead").elected()
    crashed.stop_renewing()
    settle({"all-dead": "expired"}, True)
    assert tenure("history", "all-dead", "--dismiss", f"--broker={doomed.address}").returncode == 0
    settle({}, False)

    leader, head = lab.session(doomed, "a").join("dead-head"), lab.session(survivor, "b", lease_ms=5000)
    leader.elected()
    head.join("dead-head").expect("waiting")
    lab.session(doomed, "a").join("dead-broker").elected()
    until(lambda: survivor.api.stub.GetHistory(pb.GetHistoryRequest(group="dead-broker")).terms, "the term's record")
    head.cancel()
    head.status()
    survivor.api.get_leader("dead-head")
    leader.leave()
    settle({"dead-head": "stalled"}, True)
    doomed.kill()
    settle({"dead-broker": "broker-lost", "dead-head": "successor-lost"}, True)
    survivor.process.expect_log("lost", '"dead-broker"', 'reason="broker-lost"')
    assert survivor.metrics()["tenure_terms_lost_with_broker_total"] == 1
    brief = ({'tenure_leaderless_groups{job="tenure",instance="b"}': "0x6 1"}, False)
    check_alert(lab, "TenureGroupWithoutLeader", *scrapes, brief)


def test_a_broker_without_its_store_is_alive_and_not_ready(lab, store):
    link = lab.link(store.servers)
    broker = lab.broker(store.via(link.address))
    assert broker.get("/readyz") == (200, "ok\n")
    link.cut()
    broker.wait_for_health("NOT_SERVING")
    assert broker.get("/readyz") == (503, "this broker is waiting for its store\n")
    assert broker.get("/healthz") == (200, "ok\n")
    assert broker.metrics()["tenure_serving"] == 0


def test_json_logs_keep_users_text_in_its_field(lab):
    broker = lab.broker(None, "--log-format=JSON")
    name = '"}, {"level": "ERROR'
    token = lab.session(broker, name).join("eu/billing").elected()
    line = json.loads(broker.process.expect_log("elected"))
    assert (line["level"], line["group"], line["id"], line["token"]) == ("INFO", "eu/billing", name, token)
