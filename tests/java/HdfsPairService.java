import java.io.File;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.MiniDFSNNTopology;
import org.apache.hadoop.hdfs.MiniDFSNNTopology.NNConf;
import org.apache.hadoop.hdfs.MiniDFSNNTopology.NSConf;

/**
 * Two name nodes and a data node on loopback. Arguments: each name node's RPC port and HTTP port.
 * The second is active until a file "failover" appears, which is removed once the first is.
 */
final class HdfsPairService {
  public static void main(String[] ports) throws Exception {
    Configuration settings = new Configuration();
    settings.set("dfs.namenode.edits.noeditlogchannelflush", "true");
    settings.set("dfs.client.failover.proxy.provider.pair", "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider");
    NSConf service = new NSConf("pair");
    for (int i = 0; i < 4; i += 2) {
      service.addNN(new NNConf("nn" + i).setIpcPort(Integer.parseInt(ports[i])).setHttpPort(Integer.parseInt(ports[i + 1])));
    }
    MiniDFSCluster cluster = new MiniDFSCluster.Builder(settings, new File("hdfs").getAbsoluteFile())
        .nnTopology(new MiniDFSNNTopology().addNameservice(service))
        .build();
    cluster.waitActive();
    cluster.transitionToActive(1);
    System.out.println("ready");
    File signal = new File("failover");
    while (!signal.exists()) Thread.sleep(50);
    cluster.transitionToStandby(1);
    cluster.transitionToActive(0);
    signal.delete();
    Thread.currentThread().join();
  }
}
