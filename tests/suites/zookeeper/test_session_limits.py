from lab import until


def test_a_server_that_shortens_the_sessions_frees_no_latch_early(lab):
    """G1: each of these leases has a session of its own, and the held link makes them all resume at once."""
    server = lab.zookeeper()
    server.store.established()
    link = lab.link(server.store.servers)
    broker = lab.broker(server.store.via(link.address))
    leaders = {f"g{lease_ms}": lab.driver("rust", broker, "leader", lease_ms) for lease_ms in (5000, 10_000)}
    for group, leader in leaders.items():
        leader.lead(group)
    config = server.folder / "zoo.cfg"
    config.write_text(config.read_text().replace("maxSessionTimeout=60000", "maxSessionTimeout=2000"))
    link.backends = []
    server.restart()
    link.hold()
    link.backends = [server.store.servers]
    until(lambda: link.held >= 3, "the handshakes of the reader and of both sessions")
    link.release()
    broker.process.expect_log("shortened its timeout")

    successor = lab.driver("rust", broker, "successor", 1000)
    for group in leaders:
        successor.send("join", group)
    for group, leader in leaders.items():
        assert leader.expect("lost", group).nanos < successor.expect("elected", group).nanos
