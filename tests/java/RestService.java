import java.io.File;
import java.net.InetSocketAddress;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.ee10.servlet.ServletHolder;
import org.eclipse.jetty.server.Server;

/** Iceberg's REST servlet over a catalog in SQLite. Argument: the port. */
final class RestService {
  public static void main(String[] ports) throws Exception {
    JdbcCatalog catalog = new JdbcCatalog();
    catalog.setConf(new Configuration());
    String warehouse = "file://" + new File("warehouse").getAbsolutePath();
    catalog.initialize("tests", Map.of("uri", "jdbc:sqlite:catalog.db", "warehouse", warehouse, "jdbc.schema-version", "V1", "clients", "1"));
    ServletContextHandler routes = new ServletContextHandler();
    routes.addServlet(new ServletHolder(new RESTCatalogServlet(new RESTCatalogAdapter(catalog))), "/*");
    Server server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(ports[0])));
    server.setHandler(routes);
    server.start();
    System.out.println("ready");
    server.join();
  }
}
