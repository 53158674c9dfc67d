package org.fragmenta.spark;

import java.util.List;
import java.util.stream.Stream;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.analysis.Analyzer;
import org.apache.spark.sql.catalyst.analysis.UnresolvedAttribute;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.plans.logical.Assignment;
import org.apache.spark.sql.catalyst.plans.logical.InsertAction;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.MergeAction;
import org.apache.spark.sql.catalyst.plans.logical.MergeIntoTable;
import org.apache.spark.sql.catalyst.plans.logical.UpdateAction;
import org.apache.spark.sql.catalyst.plans.logical.UpdateTable;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2Relation;
import org.fragmenta.InvalidInputException;
import scala.collection.immutable.Seq;
import scala.jdk.javaapi.CollectionConverters;

/**
 * Refuses an {@code UPDATE} or {@code MERGE} that assigns to a hidden column, such as a computed
 * one. Spark would silently drop that assignment, so this runs before Spark resolves it.
 */
final class AssignmentCheck extends Rule<LogicalPlan> {
  private final SparkSession session;

  AssignmentCheck(SparkSession session) {
    this.session = session;
  }

  /** Returns whether the active session has this rule, which {@link FragmentaExtensions} adds. */
  static boolean isInstalled() {
    return items(SparkSession.active().sessionState().analyzer().hintResolutionRules())
        .anyMatch(AssignmentCheck.class::isInstance);
  }

  @Override
  public LogicalPlan apply(LogicalPlan plan) {
    if (plan instanceof UpdateTable update) {
      check(update.table(), items(update.assignments()).toList());
    } else if (plan instanceof MergeIntoTable merge) {
      Stream<MergeAction> actions =
          Stream.of(
                  merge.matchedActions(),
                  merge.notMatchedActions(),
                  merge.notMatchedBySourceActions())
              .flatMap(AssignmentCheck::items);
      check(merge.targetTable(), actions.flatMap(AssignmentCheck::assignments).toList());
    } else {
      items(plan.children()).forEach(this::apply);
    }
    return plan;
  }

  private static Stream<Assignment> assignments(MergeAction action) {
    if (action instanceof UpdateAction update) {
      return items(update.assignments());
    }
    return action instanceof InsertAction insert ? items(insert.assignments()) : Stream.empty();
  }

  private void check(LogicalPlan table, List<Assignment> assignments) {
    Analyzer analyzer = session.sessionState().analyzer();
    LogicalPlan target = analyzer.execute(table);
    if (!target.resolved()
        || !(target.collectLeaves().head() instanceof DataSourceV2Relation relation)
        || !(relation.table() instanceof FragmentaTable)) {
      return;
    }
    for (Assignment assignment : assignments) {
      if (assignment.key() instanceof UnresolvedAttribute name
          && target
              .resolve(name.nameParts(), analyzer.resolver())
              .exists(column -> !((Expression) column).references().subsetOf(target.outputSet()))) {
        throw new InvalidInputException(
            "column '" + name.name() + "' cannot be written from Spark; leave it out");
      }
    }
  }

  private static <T> Stream<T> items(Seq<T> items) {
    return CollectionConverters.asJava(items).stream();
  }
}
