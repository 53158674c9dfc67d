package org.fragmenta.spark;

import java.util.List;
import java.util.Optional;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.FunctionIdentifier;
import org.apache.spark.sql.catalyst.TableIdentifier;
import org.apache.spark.sql.catalyst.analysis.UnresolvedProcedure;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.catalyst.parser.ParameterContext;
import org.apache.spark.sql.catalyst.parser.ParseException;
import org.apache.spark.sql.catalyst.parser.ParserInterface;
import org.apache.spark.sql.catalyst.parser.SqlStatementSplitResult;
import org.apache.spark.sql.catalyst.parser.TemporalIdentifier;
import org.apache.spark.sql.catalyst.plans.logical.Call;
import org.apache.spark.sql.catalyst.plans.logical.CreateIndex;
import org.apache.spark.sql.catalyst.plans.logical.DropIndex;
import org.apache.spark.sql.catalyst.plans.logical.DropPartitions;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;
import org.fragmenta.HostedStatement;
import scala.collection.immutable.Seq;
import scala.jdk.javaapi.CollectionConverters;

/**
 * Tries Spark's parser first. A statement that it rejects, on a table of ours, becomes a call of
 * {@code sys.run_sql}.
 */
record StatementParser(SparkSession spark, ParserInterface delegate) implements ParserInterface {
  private interface Parse {
    LogicalPlan run() throws ParseException;
  }

  @Override
  public LogicalPlan parsePlan(String text) throws ParseException {
    return parseWithFallback(text, () -> delegate.parsePlan(text));
  }

  @Override
  public LogicalPlan parsePlanWithParameters(String text, ParameterContext values)
      throws ParseException {
    return parseWithFallback(text, () -> delegate.parsePlanWithParameters(text, values));
  }

  private LogicalPlan parseWithFallback(String text, Parse bySpark) throws ParseException {
    LogicalPlan plan;
    try {
      plan = bySpark.run();
    } catch (ParseException error) {
      return ours(text).orElseThrow(() -> error);
    }
    // Spark can parse these statements, but its interfaces for running them would lose some of
    // their clauses.
    boolean isAlsoOurs =
        plan instanceof CreateIndex || plan instanceof DropIndex || plan instanceof DropPartitions;
    return isAlsoOurs ? ours(text).orElse(plan) : plan;
  }

  private Optional<LogicalPlan> ours(String text) {
    return HostedStatement.split(text)
        .flatMap(
            statement ->
                ResolvedName.of(spark, statement.table()).map(name -> call(statement, name)));
  }

  private static LogicalPlan call(HostedStatement statement, ResolvedName name) {
    String procedure =
        statement.source() == null ? SystemProcedure.SQL : SystemProcedure.FILL_COLUMNS;
    Expression text = Literal.create(statement.on(name.table()), DataTypes.StringType);
    return new Call(
        new UnresolvedProcedure(
            seq(List.of(name.catalog().name(), SystemProcedure.NAMESPACE, procedure))),
        seq(List.of(text)),
        true);
  }

  private static <T> Seq<T> seq(List<T> items) {
    return CollectionConverters.asScala(items).toSeq();
  }

  @Override
  public Expression parseExpression(String text) throws ParseException {
    return delegate.parseExpression(text);
  }

  @Override
  public TableIdentifier parseTableIdentifier(String text) throws ParseException {
    return delegate.parseTableIdentifier(text);
  }

  @Override
  public FunctionIdentifier parseFunctionIdentifier(String text) throws ParseException {
    return delegate.parseFunctionIdentifier(text);
  }

  @Override
  public Seq<String> parseMultipartIdentifier(String text) throws ParseException {
    return delegate.parseMultipartIdentifier(text);
  }

  @Override
  public TemporalIdentifier parseTemporalTableIdentifier(String text) throws ParseException {
    return delegate.parseTemporalTableIdentifier(text);
  }

  @Override
  public LogicalPlan parseQuery(String text) throws ParseException {
    return delegate.parseQuery(text);
  }

  @Override
  public StructType parseRoutineParam(String text) throws ParseException {
    return delegate.parseRoutineParam(text);
  }

  @Override
  public SqlStatementSplitResult splitStatements(String text) {
    return delegate.splitStatements(text);
  }

  @Override
  public StructType parseTableSchema(String text) throws ParseException {
    return delegate.parseTableSchema(text);
  }

  @Override
  public DataType parseDataType(String text) throws ParseException {
    return delegate.parseDataType(text);
  }
}
