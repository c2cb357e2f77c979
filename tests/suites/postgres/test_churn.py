"""The fault suite's churn on a primary and its standby. `tests/suites/faults/run soak-postgres` keeps it going."""

import pytest

from faults.cluster import BROKERS, CANDIDATES, STEERED, TURNS, Cluster
from faults.nemesis import ANYTHING, Nemesis
from faults.soak import MINUTES, SEED, soak
from lab.postgres import Postgres

# History grows until each of its pages is full, so its table is left out.
SIZE = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables WHERE relname <> 'entries'"


class PostgresCluster(Cluster):
    lasting = (TURNS, "latch", STEERED)
    broker_flags = ("--postgres-max-lease=5s",)

    def start_store(self, lab):
        self.primary = Postgres(lab, {"autovacuum_naptime": "10s"})
        self.primary.store.established()
        self.replication = lab.link(self.primary.address)
        self.standby = Postgres(lab, {"autovacuum_naptime": "10s"}, standby_of=self.replication.address)
        return self.primary.store, [self.primary.address, self.standby.address]

    def servers_not_serving(self):
        return [server.process for server in (self.primary, self.standby) if not server.is_serving()]

    def excess(self, groups):
        # In one of the groups, each candidate has a note too.
        limits = {
            "SELECT count(*) FROM nodes": (groups + bool(groups)) * CANDIDATES,
            "SELECT count(*) FROM queues": groups,
            "SELECT count(*) FROM owners": BROKERS,
            "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'tenure'": 2 * BROKERS,
        }
        counts = map(int, self.primary.store.sql(";".join(limits)).split())
        return [f"{sql}: {count}" for (sql, most), count in zip(limits.items(), counts, strict=True) if count > most]

    def gauges(self):
        return {"MiB of tables": (int(self.primary.store.sql(SIZE)) / 2**20, 1)}


class PostgresNemesis(Nemesis):
    def server_faults(self):
        return [self.crash_primary, self.pause_primary, self.fail_over]

    def crash_primary(self):
        self._cluster.primary.crash()
        yield ANYTHING
        self._cluster.primary.start(wait=False)

    def pause_primary(self):
        self._cluster.primary.freeze()
        yield ANYTHING
        self._cluster.primary.thaw()

    def fail_over(self):
        """The standby is promoted without the last second's commits, and the old primary becomes its standby."""
        cluster = self._cluster
        cluster.replication.cut()
        cluster.churn(1)
        cluster.primary.crash()
        cluster.history.add("forgot")
        cluster.standby.promote()
        cluster.primary, cluster.standby = cluster.standby, cluster.primary
        yield ANYTHING
        cluster.replication.backends = [cluster.primary.address]
        cluster.replication.heal()
        cluster.standby.follow(cluster.replication.address)


@pytest.mark.timeout(60 * MINUTES + 600)
def test_no_fault_breaks_a_guarantee(lab):
    """G1 to G9"""
    cluster = PostgresCluster(lab, SEED)
    soak(cluster, PostgresNemesis(cluster, SEED), cluster.excess, cluster.gauges)
