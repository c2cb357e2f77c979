"""Long queues, whose waiters park when they are in the way of the next leader."""

from concurrent.futures import ThreadPoolExecutor


def line_up(lab, brokers, priorities):
    """The candidacies `w0`, `w1`, … in that order, on the brokers in turn. The first leads."""
    sessions, line = [lab.session(broker, "w") for broker in brokers], []
    for index, priority in enumerate(priorities):
        line.append(sessions[index % len(sessions)].join("g", id=f"w{index}", priority=priority))
        line[-1].expect("waiting" if index else "elected")
    return line


def test_a_long_queue_leads_by_priority_with_a_few_nodes_for_each_handover(lab, store, pair):
    """G2, G4"""
    leader, *waiters = line_up(lab, pair, [index * 37 % 11 for index in range(60)])
    due = sorted(waiters, key=lambda waiter: -waiter.join.priority)
    pair[1].api.wait_for_queue("g", [each.join.id for each in [leader, *due]])
    tokens = []
    for successor in due:
        leader.leave()
        leader = successor
        tokens.append(leader.elected())
    assert tokens == sorted(set(tokens))
    with store.client() as zookeeper:
        changes = zookeeper.exists("/tenure/groups/g").cversion
    # A node is made and deleted when a candidacy joins, parks and comes back. Stepping aside would take over 1,500.
    assert changes < 2 * 4 * 60


def test_a_transfer_to_the_last_in_line_leaves_the_others_in_their_order(lab, any_store):
    """G4"""
    broker = lab.broker(any_store)
    leader, first, *others, last = line_up(lab, [broker], [0] * 40)
    with ThreadPoolExecutor() as pool:
        transfer = pool.submit(broker.api.transfer, "g", "w39")
        leader.expect("stop")
        leader.leave()
        assert transfer.result().token == last.elected()
    broker.api.wait_for_queue("g", [each.join.id for each in [last, first, *others]])
    last.leave()
    first.elected()
