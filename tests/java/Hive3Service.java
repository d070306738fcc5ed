import java.net.InetSocketAddress;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.RetryingHMSHandler;
import org.apache.hadoop.hive.metastore.TSetIpAddressProcessor;
import org.apache.hadoop.hive.metastore.conf.MetastoreConf;
import org.apache.hadoop.hive.metastore.txn.TxnDbUtil;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

/** Hive 3's metastore, whose own main class would listen on every address. Argument: the port. */
final class Hive3Service {
  public static void main(String[] ports) throws Exception {
    Configuration settings = MetastoreConf.newMetastoreConf();
    TxnDbUtil.prepDb(settings);
    var handler = RetryingHMSHandler.getProxy(settings, new HiveMetaStore.HMSHandler("tests", settings, false), false);
    var socket = new TServerSocket(new InetSocketAddress("127.0.0.1", Integer.parseInt(ports[0])));
    System.out.println("ready");
    new TThreadPoolServer(new TThreadPoolServer.Args(socket).processor(new TSetIpAddressProcessor<>(handler))).serve();
  }
}
