import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.nio.charset.StandardCharsets;
import org.apache.fluss.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.fluss.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;

/** Runs the calls that a test sends as lines of JSON, each by the method of that name. */
abstract class Agent {
  static final ObjectMapper JSON = new ObjectMapper();

  final void serve() throws Exception {
    PrintStream replies = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    System.setOut(System.err);
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = requests.readLine(); line != null; line = requests.readLine()) {
      JsonNode request = JSON.readTree(line);
      try {
        Object result = getClass().getDeclaredMethod(request.get("call").asText(), JsonNode.class).invoke(this, request);
        replies.println(JSON.createObjectNode().set("result", JSON.valueToTree(result)).toString());
      } catch (InvocationTargetException failure) {
        StringBuilder causes = new StringBuilder();
        for (Throwable cause = failure.getCause(); cause != null; cause = cause.getCause()) {
          causes.append(cause).append('\n');
        }
        replies.println(JSON.createObjectNode().put("error", causes.toString()));
      }
    }
    Runtime.getRuntime().halt(0);
  }
}
