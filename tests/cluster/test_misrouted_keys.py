"""A key that is sent to one node's bucket, and belongs to another's."""

import contextlib

from tests.batches import kv_batch
from tests.client import Client
from tests.clients.test_misrouted_keys import (
    ROWS,
    SUMS,
    check_partial_updates_and_prefixes,
    check_sql_and_pyfluss_share_rows,
    check_sums,
    table_id,
)
from tests.waiting import eventually
from tests.wire import RETRIED, Wire, WireError


async def test_sql_and_pyfluss_share_their_rows(cluster):
    async with Client(cluster.bootstrap) as peer:
        for check in (check_sql_and_pyfluss_share_rows, check_partial_updates_and_prefixes):
            await check(cluster.any.db, peer, ", 'table.datalake.format' = 'lance'")
            assert len({bucket["leader"] for bucket in cluster.buckets()}) == 3
            cluster.any.db.sql("DROP TABLE t")


def test_a_batch_that_is_sent_again_is_stored_once_across_a_failover(cluster):
    def put(sequence):
        for node in (node for node in cluster.nodes if node.running):
            with contextlib.suppress(OSError), Wire(node.address) as wire:
                try:
                    return wire.put(table, kv_batch(ROWS, writer, sequence)) >= 0
                except WireError as error:
                    assert error.code in RETRIED, error
        return False

    cluster.any.db.sql(SUMS.replace("WITH (", "WITH ('table.replication.factor' = '3',"))
    cluster.settle()
    with Wire(cluster.any.address) as wire:
        table, writer = table_id(wire, "sums"), wire.new_writer()
    eventually(lambda: put(0))
    cluster.leader("sums").kill()
    for sequence in (0, 1):
        eventually(lambda at=sequence: put(at))
    check_sums(cluster.any.db, 2)
