import java.net.Socket;
import org.apache.hadoop.hive.metastore.HiveMetaStore;

/** Hive 4's metastore. Argument: the port. */
final class Hive4Service {
  public static void main(String[] ports) throws Throwable {
    new Thread(() -> announce(Integer.parseInt(ports[0]))).start();
    HiveMetaStore.main(new String[] {"-p", ports[0]});
  }

  private static void announce(int port) {
    while (true) {
      try (Socket socket = new Socket("127.0.0.1", port)) {
        System.out.println("ready");
        return;
      } catch (java.io.IOException notYet) {
        java.util.concurrent.locks.LockSupport.parkNanos(100_000_000);
      }
    }
  }
}
