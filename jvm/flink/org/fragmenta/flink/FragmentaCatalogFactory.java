package org.fragmenta.flink;

import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.table.catalog.Catalog;
import org.apache.flink.table.factories.CatalogFactory;
import org.fragmenta.Location;
import org.fragmenta.TableName;

/**
 * Opens {@code CREATE CATALOG c WITH ('type' = 'fragmenta', 'warehouse' = '…')}. {@link
 * Location#of(Map)} lists the options.
 */
public final class FragmentaCatalogFactory implements CatalogFactory {
  /** Flink calls this. */
  public FragmentaCatalogFactory() {}

  @Override
  public String factoryIdentifier() {
    return "fragmenta";
  }

  @Override
  public Set<ConfigOption<?>> requiredOptions() {
    return Set.of();
  }

  @Override
  public Set<ConfigOption<?>> optionalOptions() {
    return Set.of();
  }

  @Override
  public Catalog createCatalog(Context context) {
    Map<String, String> options = new HashMap<>(context.getOptions());
    options.remove("type");
    String namespace =
        Objects.requireNonNullElse(options.remove("default-database"), TableName.DEFAULT_NAMESPACE);
    return new FragmentaCatalog(context.getName(), namespace, Location.of(options));
  }
}
