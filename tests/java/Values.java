import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.fluss.row.*;
import org.apache.fluss.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.fluss.types.*;

/** Fluss's values to and from the JSON that tests/agents.py describes. */
final class Values {
  private Values() {}

  static Object parse(DataType type, JsonNode json) {
    if (json.isNull() || json.isMissingNode()) return null;
    List<DataType> members = type.getChildren();
    return switch (type.getTypeRoot()) {
      case BOOLEAN -> json.asBoolean();
      case TINYINT -> (byte) json.asInt();
      case SMALLINT -> (short) json.asInt();
      case INTEGER, DATE, TIME_WITHOUT_TIME_ZONE -> json.asInt();
      case BIGINT -> json.asLong();
      case FLOAT -> (float) json.asDouble();
      case DOUBLE -> json.asDouble();
      case CHAR, STRING -> BinaryString.fromString(json.asText());
      case BINARY, BYTES -> HexFormat.of().parseHex(json.asText());
      case DECIMAL -> Decimal.fromBigDecimal(new BigDecimal(json.asText()),
          ((DecimalType) type).getPrecision(), ((DecimalType) type).getScale());
      case TIMESTAMP_WITHOUT_TIME_ZONE -> TimestampNtz.fromMillis(json.get(0).asLong(), json.get(1).asInt());
      case TIMESTAMP_WITH_LOCAL_TIME_ZONE -> TimestampLtz.fromEpochMillis(json.get(0).asLong(), json.get(1).asInt());
      case ARRAY -> {
        Object[] elements = new Object[json.size()];
        Arrays.setAll(elements, i -> parse(members.get(0), json.get(i)));
        yield new GenericArray(elements);
      }
      case MAP -> {
        Map<Object, Object> entries = new LinkedHashMap<>();
        for (JsonNode entry : json) {
          entries.put(parse(members.get(0), entry.get(0)), parse(members.get(1), entry.get(1)));
        }
        yield new GenericMap(entries);
      }
      case ROW -> {
        Object[] fields = new Object[members.size()];
        Arrays.setAll(fields, i -> parse(members.get(i), json.path(i)));
        yield GenericRow.of(fields);
      }
    };
  }

  static Object show(DataType type, Object value) {
    List<DataType> members = type.getChildren();
    List<Object> parts = new ArrayList<>();
    if (value instanceof BinaryString) return value.toString();
    if (value instanceof byte[] bytes) return HexFormat.of().formatHex(bytes);
    if (value instanceof Decimal decimal) return decimal.toBigDecimal().toPlainString();
    if (value instanceof TimestampNtz time) return List.of(time.getMillisecond(), time.getNanoOfMillisecond());
    if (value instanceof TimestampLtz time) return List.of(time.getEpochMillisecond(), time.getNanoOfMillisecond());
    if (value instanceof InternalArray array) return showElements(members.get(0), array);
    if (value instanceof InternalMap map) {
      List<Object> keys = showElements(members.get(0), map.keyArray());
      List<Object> values = showElements(members.get(1), map.valueArray());
      for (int i = 0; i < keys.size(); i++) parts.add(Arrays.asList(keys.get(i), values.get(i)));
    } else if (value instanceof InternalRow row) {
      for (int i = 0; i < members.size(); i++) {
        parts.add(show(members.get(i), InternalRow.createFieldGetter(members.get(i), i).getFieldOrNull(row)));
      }
    } else {
      return value;
    }
    return parts;
  }

  private static List<Object> showElements(DataType type, InternalArray array) {
    List<Object> elements = new ArrayList<>();
    for (int i = 0; i < array.size(); i++) {
      elements.add(show(type, InternalArray.createElementGetter(type).getElementOrNull(array, i)));
    }
    return elements;
  }
}
