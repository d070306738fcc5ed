import java.io.File;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.MiniDFSCluster;

/** A name node and a data node on loopback. Arguments: the RPC port and the HTTP port. */
final class HdfsService {
  public static void main(String[] ports) throws Exception {
    Configuration settings = new Configuration();
    settings.set("dfs.namenode.edits.noeditlogchannelflush", "true");
    new MiniDFSCluster.Builder(settings, new File("hdfs").getAbsoluteFile())
        .nameNodePort(Integer.parseInt(ports[0]))
        .nameNodeHttpPort(Integer.parseInt(ports[1]))
        .build()
        .waitActive();
    System.out.println("ready");
    Thread.currentThread().join();
  }
}
