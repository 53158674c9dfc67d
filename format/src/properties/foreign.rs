//! Rejects the table properties of Paimon, Lance, Delta, Iceberg and Spark. Storing one as a plain
//! note would suggest a behaviour that the table does not have.

use crate::{Error, Result};

/// Properties that are accepted only with these values, which describe what every table does
/// anyway.
const ALWAYS_TRUE: [(&str, &[&str]); 22] = [
    ("bucket", &["-1"]),
    ("changelog-producer", &["none"]),
    ("data-evolution.enabled", &["true"]),
    ("deletion-vectors.enabled", &["true"]),
    ("delta.appendonly", &["false"]),
    ("delta.columnmapping.mode", &["name", "id"]),
    ("delta.enablechangedatafeed", &["true"]),
    ("delta.enabledeletionvectors", &["true"]),
    ("delta.enablerowtracking", &["true"]),
    ("enable_stable_row_ids", &["true"]),
    ("file.compression", &["lz4"]),
    ("file.format", &["parquet"]),
    ("ignore-delete", &["false"]),
    ("mergeschema", &["false"]),
    ("overwriteschema", &["false"]),
    ("provider", &["fragmenta", "lance", "paimon"]),
    ("row-tracking.enabled", &["true"]),
    ("scan.mode", &["default", "latest-full"]),
    ("tag.automatic-creation", &["none"]),
    ("write-only", &["true"]),
    ("write.format.default", &["parquet"]),
    ("write.merge-schema", &["false"]),
];

/// Property names that are rejected.
const NAMES: &str = "
    aggregation.remove-record-on-delete async-file-write auto-create blob-as-descriptor blob-field
    bucket-key cache-page-size compression consumer-id data_storage_version
    enable_v2_manifest_paths file_format_version force-lookup format-version full-compaction.delta-commits
    ignore-update-before index-file-in-data-file-dir local-merge-buffer-size local-sort.max-num-file-handles
    location lookup-compact lookup-wait max_bytes_per_file max_row_per_file max_rows_per_file
    max_rows_per_group maxrecordsperfile merge-engine num-levels page-size partition partitionby
    partitionoverwritemode path precommit-compact primary-key replacewhere rowkind.field
    sort-engine spill-compression target-file-size timestampasof upsert-key versionasof vector-field
    write-mode";

/// Prefixes of rejected property names. Where a user's note could start with the same word, such as
/// `source` or `tag`, the prefix is longer.
const PREFIXES: &str = "
    avro. blob. bucket- bucket-function. changelog- changelog. clustering. commit.callback commit.force-
    commit.manifest commit.max- commit.min- commit.retry. commit.strict-mode. commit.timeout commit.user-
    compaction. consumer. continuous. cross-partition-upsert. data-evolution. data-file. deduplicate.
    delete-file. delete.force- deletion-vector dynamic-bucket. end-input. fields. file-index.
    file-operation. file-reader- file.block-size file.compression file.format file.suffix. first-row. fm-index.
    delta. gc.enabled history.expire. history.retention iceberg. incremental- lance. lance-encoding
    lookup. manifest. metadata.iceberg. metadata.stats- metastore. num-sorted-run. option. orc.
    paimon. parquet. partial-update. partition. postpone. read.batch-size read.parquet. read.split.
    record-level. row-tracking. scan. sequence. sink. snapshot. sort-compaction. sort-spill- source.split.
    spark. spill-compression. streaming-read- tag.automatic- tag.batch. tag.callback tag.create-
    tag.creation- tag.default-time- tag.num-retained- tag.period- tag.time-expire- variant. write-buffer-
    write-manifest- write-max- write. zorder.";

/// Fails if another system gives the property a meaning that Fragmenta does not implement. `name`
/// must be in lower case.
pub(super) fn check(name: &str, value: &str) -> Result<()> {
    match ALWAYS_TRUE.iter().find(|(known, _)| *known == name) {
        Some((_, values)) if values.iter().any(|allowed| allowed.eq_ignore_ascii_case(value)) => {
            Ok(())
        }
        Some((_, values)) => Err(Error::unsupported(format!(
            "property '{name}' with the value '{value}' rather than '{}'",
            values.join("' or '")
        ))),
        None if NAMES.split_whitespace().any(|known| known == name)
            || PREFIXES.split_whitespace().any(|prefix| name.starts_with(prefix)) =>
        {
            Err(Error::unsupported(format!(
                "property '{name}', a setting of Paimon, Lance, Delta, Iceberg or Spark,"
            )))
        }
        None => Ok(()),
    }
}
