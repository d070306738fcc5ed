"""The release's cluster, started again with today's server on every node."""

from tests.client import Client, event, read


async def test_every_row_is_there_and_writes_go_on(cluster):
    first, second, third = (node.db for node in cluster.nodes.nodes)
    for db in (first, second, third):
        cluster.check(db)
    async with Client(cluster.nodes.bootstrap) as client:
        rows = await read(await client.table("log_three"), 75)
    written = [event(n) for n in range(60)] + [event(n, "later") for n in range(55, 70)]
    assert sorted(rows, key=repr) == sorted(written, key=repr)

    cluster.write_more(first)
    cluster.finish_loads(second)
    cluster.move_seats(third)
    cluster.check(first)

    # The replicas that the release made are whole.
    cluster.nodes[0].stop()
    cluster.tables = {
        name: cluster.tables[name] for name in ("log_three", "keyed_three", "loaded", "bulk")
    }
    cluster.check(second)
