"""Real nodes, whose links to each other and to etcd pass through proxies."""

import contextlib
import json

from tests.commands import freshet
from tests.proxy import Proxy
from tests.waiting import eventually
from tests.wire import Wire
from tools.ports import free_ports
from tools.server import Server
from tools.warehouse import SqlError, Warehouse

THREE = {"table.replication.factor": "3"}
# What is past goes at once.
BRISK = {
    "kv.snapshot.interval": "100ms",
    "kv.snapshot.num-retained": 1,
    "log.retention.check-interval": "100ms",
    "log.flush.offset.checkpoint-interval": "100ms",
    "rowset.interval": "100ms",
}
COMMITS, MARKERS = "__freshet.commits", "__freshet.markers"


class Node(Server):
    def __init__(self, cluster, number, settings):
        self.id = number
        self.inbound, self.to_etcd = Proxy(), Proxy()
        peer = f"127.0.0.1:{free_ports(1)[0]}"
        self.inbound.target, self.to_etcd.target = peer, cluster.etcd.address
        own = {
            "cluster.etcd.endpoints": cluster.etcd.url.replace(
                cluster.etcd.address, self.to_etcd.address
            ),
            "cluster.name": cluster.folder.name,
            "tablet-server.id": number,
            "bind.listeners": f"CLIENT://127.0.0.1:0,PEER://{peer}",
            "advertised.listeners": f"PEER://{self.inbound.address}",
            "internal.listener.name": "PEER",
        }
        super().__init__(cluster.folder / f"node{number}", own | settings)

    @property
    def db(self):
        return Warehouse(self.http)

    @property
    def running(self):
        return hasattr(self, "process") and self.process.poll() is None

    def stored_log(self, table, bucket=0):
        """The batches in the bucket's files."""
        files = sorted((self.data / "log" / str(table) / str(bucket)).glob("*.log"))
        return b"".join(path.read_bytes()[32:] for path in files)


class Cluster:
    def __init__(self, folder, etcd, settings=None):
        self.folder, self.etcd, self.settings = folder, etcd, settings or {}
        self.nodes = []

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        with contextlib.ExitStack() as ending:
            for node in self.nodes:
                ending.push(node.inbound)
                ending.push(node.to_etcd)
                if failure and hasattr(node, "process"):
                    print(f"Server {node.id}:\n{node.log[-3000:]}")
                if node.running:
                    ending.callback(node.kill if failure else node.stop)

    def __getitem__(self, number):
        return self.nodes[number]

    def new(self, settings=None):
        """It is not started."""
        self.nodes.append(Node(self, len(self.nodes), self.settings | (settings or {})))
        return self.nodes[-1]

    def grow(self, count, settings=None):
        for _ in range(count):
            self.new(settings).start()
        return self

    @property
    def any(self):
        return next(node for node in self.nodes if node.running)

    @property
    def bootstrap(self):
        return ",".join(node.address for node in self.nodes if node.running)

    def state(self):
        return json.loads(Warehouse(self.any.http).call("GET", "/v1/cluster"))

    def buckets(self, table="t", part="buckets"):
        name = table if "." in table else f"fluss.{table}"
        return [each for each in self.state()[part] if each["table"] == name]

    def clones(self, table="t"):
        return self.buckets(table, "clones")

    def other_than(self, *nodes):
        return next(node for node in self.nodes if node.running and node not in nodes)

    def leader(self, table="t", bucket=0):
        return self[self.buckets(table)[bucket]["leader"]]

    def until(self, condition):
        def holds():
            with contextlib.suppress(SqlError):
                return condition(self.state())

        eventually(holds)

    def await_members(self, count):
        """A node that has joined is ready before the others have heard of it."""
        running = [node for node in self.nodes if node.running]
        eventually(lambda: all(n.metric("freshet_cluster_members") == count for n in running))

    def settle(self):
        """Waits until all replicas are in sync, and the first of each leads."""
        self.until(
            lambda state: (
                state["health"] == "GREEN"
                and all(each["leader"] == each["replicas"][0] for each in state["buckets"])
            )
        )

    @contextlib.contextmanager
    def tagged(self, *servers):
        """Meanwhile they lead and run nothing."""
        with Wire(self.any.address) as wire:
            wire.call("add_tag", servers=servers, tag=1)
            yield
            wire.call("remove_tag", servers=servers, tag=1)

    def create(self, name="t", properties=THREE, **options):
        with Wire(self.any.address) as wire:
            return wire.create(name, properties=properties, **options)

    def command(self, *arguments, status=0):
        return freshet("cluster", "--server", self.any.http, *arguments, status=status)
