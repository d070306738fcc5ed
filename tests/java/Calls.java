import java.lang.reflect.Executable;
import java.lang.reflect.Method;
import java.lang.reflect.ParameterizedType;
import java.lang.reflect.Type;
import java.util.*;
import java.util.concurrent.Future;
import java.util.stream.Stream;
import org.apache.fluss.metadata.*;
import org.apache.fluss.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.fluss.types.DataType;
import org.apache.fluss.utils.json.DataTypeJsonSerde;

/**
 * Calls the client's methods by name, so that one program serves each version of it. An argument's
 * JSON is read by the parameter's type. An object is a list of its constructor's arguments, or
 * {"factory": [arguments]}, or the name of a constant.
 */
final class Calls {
  private Calls() {}

  static Object invoke(Class<?> type, Object target, String name, JsonNode arguments) throws Exception {
    Method method = Stream.of(type.getMethods())
        .filter(each -> each.getName().equals(name) && each.getParameterCount() == arguments.size())
        .findFirst().orElseThrow();
    return method.invoke(target, parseAll(method, arguments));
  }

  private static Object[] parseAll(Executable callee, JsonNode arguments) throws Exception {
    Object[] values = new Object[arguments.size()];
    for (int i = 0; i < values.length; i++) values[i] = parse(callee.getGenericParameterTypes()[i], arguments.get(i));
    return values;
  }

  private static Object parse(Type type, JsonNode json) throws Exception {
    if (json.isNull()) return null;
    if (type instanceof ParameterizedType generic) {
      Type[] of = generic.getActualTypeArguments();
      Map<Object, Object> map = new HashMap<>();
      List<Object> list = new ArrayList<>();
      for (JsonNode each : json) {
        if (of.length == 2) map.put(parse(of[0], each.get(0)), parse(of[1], each.get(1)));
        if (of.length == 1) list.add(parse(of[0], each));
      }
      return of.length == 2 ? map : generic.getRawType() == Set.class ? new HashSet<>(list) : list;
    }
    Class<?> kind = (Class<?>) type;
    if (!kind.getName().startsWith("org.")) return Agent.JSON.treeToValue(json, kind);
    if (kind == TablePath.class) return path(json);
    if (kind == TableDescriptor.class) return TableDescriptor.fromJsonBytes(Agent.JSON.writeValueAsBytes(json));
    if (kind == DatabaseDescriptor.class) return DatabaseDescriptor.fromJsonBytes(Agent.JSON.writeValueAsBytes(json));
    if (kind == DataType.class) return DataTypeJsonSerde.INSTANCE.deserialize(json);
    if (json.isTextual()) return kind.getField(json.asText()).get(null);
    if (json.isObject()) {
      String factory = json.fieldNames().next();
      Class<?> owner = kind == AggFunction.class ? AggFunctions.class : kind;
      return invoke(owner, null, factory, json.get(factory));
    }
    var constructor = Stream.of(kind.getConstructors())
        .filter(each -> each.getParameterCount() == json.size()).findFirst().orElseThrow();
    return constructor.newInstance(parseAll(constructor, json));
  }

  static TablePath path(JsonNode name) {
    String[] parts = name.asText().split("\\.");
    return TablePath.of(parts[0], parts[1]);
  }

  /** Waits for what is not ready. An object becomes a map of its fields, and a map a list of pairs. */
  static Object show(Object value) throws Exception {
    if (value instanceof Future<?> future) return show(future.get());
    if (value instanceof Optional<?> optional) return show(optional.orElse(null));
    if (value instanceof Enum || value instanceof DataType || value instanceof TablePath) return value.toString();
    if (value instanceof Map<?, ?> map) return show(map.entrySet());
    if (value instanceof Map.Entry<?, ?> entry) return show(Arrays.asList(entry.getKey(), entry.getValue()));
    if (value instanceof Collection<?> all) {
      List<Object> shown = new ArrayList<>();
      for (Object each : all) shown.add(show(each));
      return shown;
    }
    if (value instanceof org.apache.fluss.config.Configuration configuration) return configuration.toMap();
    if (value == null || !value.getClass().getName().startsWith("org.")) return value;
    Map<String, Object> fields = new TreeMap<>();
    for (var field : value.getClass().getDeclaredFields()) {
      field.setAccessible(true);
      if (!java.lang.reflect.Modifier.isStatic(field.getModifiers())) fields.put(field.getName(), show(field.get(value)));
    }
    return fields;
  }
}
