package anydnn.dl4j.translation;

import java.util.HashMap;
import java.util.Map;
import java.util.function.Function;

/** Translates configuration objects by their exact class: a subclass may mean anything. */
final class Table<B, R> {
  private final String kind;
  private final Map<Class<?>, Function<B, R>> rows = new HashMap<>();

  Table(String kind) {
    this.kind = kind;
  }

  <T extends B> Table<B, R> row(Class<T> type, Function<T, R> translation) {
    rows.put(type, configuration -> translation.apply(type.cast(configuration)));
    return this;
  }

  boolean has(B configuration) {
    return rows.containsKey(configuration.getClass());
  }

  R translate(B configuration) {
    if (!has(configuration)) {
      throw Options.unsupported("the " + kind + " " + configuration.getClass().getName());
    }
    Options.check(configuration);
    return rows.get(configuration.getClass()).apply(configuration);
  }
}
