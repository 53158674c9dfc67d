package org.fragmenta.flink;

import java.io.IOException;
import java.util.Collection;
import java.util.List;
import org.apache.flink.api.connector.sink2.Committer;
import org.apache.flink.api.connector.sink2.CommitterInitContext;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SupportsCommitter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.flink.api.connector.source.Boundedness;
import org.apache.flink.api.dag.Transformation;
import org.apache.flink.core.io.SimpleVersionedSerializer;
import org.apache.flink.streaming.api.connector.sink2.CommittableMessage;
import org.apache.flink.streaming.api.connector.sink2.SupportsPreCommitTopology;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.source.legacy.InputFormatSourceFunction;
import org.apache.flink.streaming.api.transformations.LegacySourceTransformation;
import org.apache.flink.streaming.api.transformations.WithBoundedness;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.util.InstantiationUtil;
import org.fragmenta.Change;
import org.fragmenta.Dataset;
import org.fragmenta.DatasetReference;
import org.fragmenta.InvalidInputException;
import org.fragmenta.Sql;
import org.fragmenta.WriteParams;

/**
 * Each task stages its rows up to a checkpoint, and one task commits all that belong to that
 * checkpoint at once. A job without checkpoints commits at its end, so its sources must be bounded.
 *
 * <p>Flink keeps the staged rows in the checkpoint, and commits them again after a restart. The
 * engine derives a commit's id from its staged rows, so a repeated commit has no effect.
 *
 * @param row the type of Flink's rows
 * @param columns the columns of those rows that are written
 * @param filter the filter that the replaced rows and the new ones pass, or null
 */
record StagingSink(
    DatasetReference table,
    RowType row,
    List<String> columns,
    WriteParams params,
    Mode mode,
    Sql filter)
    implements Sink<RowData>, SupportsCommitter<Change>, SupportsPreCommitTopology<Change, Change> {
  enum Mode {
    APPEND,
    OVERWRITE,
    OVERWRITE_PARTITIONS
  }

  /**
   * An overwrite replaces the rows of the version that it was planned on. An append opens the
   * latest version, since a vacuum may remove the planned one while a streaming job runs.
   */
  Dataset open() {
    return mode == Mode.APPEND ? table.openLatest() : table.open();
  }

  @Override
  public StagingWriter createWriter(WriterInitContext context) {
    return new StagingWriter(this);
  }

  @Override
  public DataStream<CommittableMessage<Change>> addPreCommitTopology(
      DataStream<CommittableMessage<Change>> staged) {
    if (!staged.getExecutionEnvironment().getCheckpointConfig().isCheckpointingEnabled()
        && staged.getTransformation().getTransitivePredecessors().stream()
            .anyMatch(StagingSink::isUnbounded)) {
      throw new InvalidInputException(
          "a write to '"
              + table.name()
              + "' from an unbounded source commits only at checkpoints; set execution.checkpointing.interval");
    }
    return staged.global();
  }

  @SuppressWarnings("deprecation")
  private static boolean isUnbounded(Transformation<?> step) {
    // A streaming job labels VALUES and other input formats as unbounded, although they end.
    if (step instanceof LegacySourceTransformation<?> legacy
        && legacy.getOperator().getUserFunction() instanceof InputFormatSourceFunction) {
      return false;
    }
    return step instanceof WithBoundedness source && source.getBoundedness() != Boundedness.BOUNDED;
  }

  @Override
  public Committer<Change> createCommitter(CommitterInitContext context) {
    return new Committer<>() {
      @Override
      public void commit(Collection<CommitRequest<Change>> requests) {
        if (!requests.isEmpty()) {
          commitAll(requests.stream().map(CommitRequest::getCommittable).toList());
        }
      }

      @Override
      public void close() {}
    };
  }

  private void commitAll(List<Change> changes) {
    try (Dataset dataset = open()) {
      Dataset after =
          switch (mode) {
            case APPEND -> dataset.commit(changes);
            case OVERWRITE -> dataset.overwrite(changes, filter);
            case OVERWRITE_PARTITIONS -> dataset.overwritePartitions(changes);
          };
      after.close();
    }
  }

  @Override
  public SimpleVersionedSerializer<Change> getCommittableSerializer() {
    return new ChangeSerializer();
  }

  @Override
  public SimpleVersionedSerializer<Change> getWriteResultSerializer() {
    return new ChangeSerializer();
  }

  private static final class ChangeSerializer implements SimpleVersionedSerializer<Change> {
    @Override
    public int getVersion() {
      return 1;
    }

    @Override
    public byte[] serialize(Change change) throws IOException {
      return InstantiationUtil.serializeObject(change);
    }

    @Override
    public Change deserialize(int version, byte[] bytes) throws IOException {
      try {
        return InstantiationUtil.deserializeObject(bytes, Change.class.getClassLoader());
      } catch (ClassNotFoundException cause) {
        throw new IOException(cause);
      }
    }
  }
}
