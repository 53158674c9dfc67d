package org.fragmenta.spark;

import java.util.List;
import java.util.Objects;
import java.util.function.BiConsumer;
import java.util.stream.Stream;
import org.apache.spark.sql.connector.write.BatchWrite;
import org.apache.spark.sql.connector.write.DataWriterFactory;
import org.apache.spark.sql.connector.write.PhysicalWriteInfo;
import org.apache.spark.sql.connector.write.Write;
import org.apache.spark.sql.connector.write.WriteSummary;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.fragmenta.Change;
import org.fragmenta.Dataset;
import org.fragmenta.UnknownOutcomeException;

/** A job whose tasks prepare changes, and whose driver commits them all at once. */
class StagedWrite implements Write, BatchWrite {
  private final Dataset table;
  private final DataWriterFactory writers;
  private final BiConsumer<List<Change>, WriteSummary> committer;
  private boolean mayStillCommit;

  /** If the job fails, its files are deleted from {@code table}, unless that is null. */
  StagedWrite(
      Dataset table, DataWriterFactory writers, BiConsumer<List<Change>, WriteSummary> committer) {
    this.table = table;
    this.writers = writers;
    this.committer = committer;
  }

  @Override
  public String description() {
    return "FragmentaWrite";
  }

  @Override
  public BatchWrite toBatch() {
    return this;
  }

  @Override
  public DataWriterFactory createBatchWriterFactory(PhysicalWriteInfo info) {
    return writers;
  }

  /** A task commits nothing, so any number of its attempts may finish. */
  @Override
  public boolean useCommitCoordinator() {
    return false;
  }

  @Override
  public void commit(WriterCommitMessage[] messages) {
    commit(messages, null);
  }

  @Override
  public void commit(WriterCommitMessage[] messages, WriteSummary summary) {
    try {
      committer.accept(changes(messages), summary);
    } catch (UnknownOutcomeException unknown) {
      mayStillCommit = true;
      throw unknown;
    }
  }

  @Override
  public void abort(WriterCommitMessage[] messages) {
    if (table != null && !mayStillCommit) {
      table.discard(changes(messages));
    }
  }

  /** The message of a task that did not finish is null. */
  private static List<Change> changes(WriterCommitMessage[] messages) {
    return Stream.of(messages)
        .filter(Objects::nonNull)
        .map(message -> ((RowWriter.Result) message).change())
        .toList();
  }
}
