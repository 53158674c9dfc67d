package org.fragmenta.spark;

import org.apache.spark.sql.SparkSessionExtensions;
import org.apache.spark.sql.catalyst.FunctionIdentifier;
import org.apache.spark.sql.catalyst.expressions.ExpressionInfo;
import scala.Function1;
import scala.Tuple3;
import scala.runtime.BoxedUnit;

/**
 * Adds Fragmenta's statements and search functions to Spark SQL. Set {@code spark.sql.extensions}
 * to this class.
 */
public final class FragmentaExtensions implements Function1<SparkSessionExtensions, BoxedUnit> {
  /** Spark calls this. */
  public FragmentaExtensions() {}

  @Override
  public BoxedUnit apply(SparkSessionExtensions extensions) {
    extensions.injectParser(StatementParser::new);
    extensions.injectHintResolutionRule(AssignmentCheck::new);
    for (String name : SearchFunction.NAMES) {
      ExpressionInfo info = new ExpressionInfo(SearchFunction.class.getName(), name);
      extensions.injectTableFunction(
          new Tuple3<>(new FunctionIdentifier(name), info, new SearchFunction(name)));
    }
    return BoxedUnit.UNIT;
  }
}
