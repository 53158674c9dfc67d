//! Starts a session: compares each subsource with its upstream table, and copies those that need it.

use std::collections::BTreeSet;

use fragmenta::sources::Source;
use fragmenta::{Database, Error, ObjectId, Result};

use crate::batch::Batch;
use crate::client::Client;
use crate::subsource::{Subsource, Verdict};
use crate::{copy, slot, upstream};

/// The subsources that were just copied, and so are at a later position than the others.
///
/// They skip the stream's changes before `position`. The batch cannot commit until the stream has reached `position`.
pub(crate) struct Copies {
    pub(crate) position: u64,
    /// Their positions among the batch's subsources.
    pub(crate) subsources: Vec<usize>,
}

pub(crate) fn publication(source: &Source) -> &str {
    source.definition.options.get("publication").map_or("", String::as_str)
}

/// Returns a batch with the copies and new columns that the subsources need. The `mismatched` subsources are always copied.
///
/// If the source has no position, this creates its slot, and sets the position to that of the copies.
pub(crate) fn start(
    database: &Database,
    client: &mut Client,
    source: &mut Source,
    mismatched: &BTreeSet<ObjectId>,
) -> Result<(Batch, Option<Copies>)> {
    let mut batch = Batch::new(database, Subsource::all_of(source)?);
    let starts_over = source.progress.position.is_none();
    let compare = |subsource: &Subsource, published: &[upstream::Table]| match subsource
        .compare(published, starts_over)
    {
        _ if subsource.stop_reason().is_some() && !starts_over => Verdict::Unchanged,
        Verdict::Unchanged if mismatched.contains(&subsource.id) => {
            Verdict::Copy(subsource.upstream.clone())
        }
        Verdict::Describe(table) if mismatched.contains(&subsource.id) => Verdict::Copy(table),
        verdict => verdict,
    };
    let publication = publication(source).to_owned();
    let compare_all = |client: &mut Client, batch: &Batch| -> Result<Vec<Verdict>> {
        let published = upstream::describe(client, &publication, None)?;
        Ok(batch.subsources.iter().map(|subsource| compare(subsource, &published)).collect())
    };
    let mut verdicts = compare_all(client, &batch)?;

    let temporary = slot::new_name()?;
    let snapshot = match source.progress.position {
        None => Some(create_slot(database, client, source)?),
        Some(position) => {
            check_slot(client, source, position)?;
            let has_copy = verdicts.iter().any(|verdict| matches!(verdict, Verdict::Copy(_)));
            has_copy.then(|| client.create_slot(&temporary, true)).transpose()?
        }
    };
    if snapshot.is_some() {
        verdicts = compare_all(client, &batch)?;
        let tables = verdicts.iter().filter_map(|verdict| {
            if let Verdict::Copy(table) = verdict { Some(table) } else { None }
        });
        copy::lock(client, &publication, &Vec::from_iter(tables))?;
    }
    let mut copied = Vec::new();
    for (at, verdict) in verdicts.into_iter().enumerate() {
        match verdict {
            Verdict::Unchanged => {}
            Verdict::Describe(upstream) => {
                batch.run(at, |subsource, table| subsource.describe(table, upstream))?
            }
            Verdict::Stop(reason) => batch.run(at, |_, _| Err(Error::invalid(reason)))?,
            Verdict::Copy(upstream) => {
                let (subsource, table) = batch.open(at)?;
                copy::copy(client, subsource, &table, upstream)?;
                copied.push(at);
            }
        }
    }
    if snapshot.is_some() {
        client.execute("COMMIT")?;
        client.drop_slot(&temporary)?;
    }
    batch.route(&copied);
    Ok((batch, snapshot.map(|position| Copies { position, subsources: copied })))
}

fn create_slot(database: &Database, client: &mut Client, source: &mut Source) -> Result<u64> {
    // An earlier follower may have lost its connection, and still be about to commit a copy from the old slot. This
    // commit makes that one conflict.
    database.advance_source(source)?;
    client.drop_slot(&source.progress.slot)?;
    source.progress.timeline = client.timeline()?;
    source.progress.current_at = Some(database.now());
    let position = client.create_slot(&source.progress.slot, false)?;
    Ok(*source.progress.position.insert(position))
}

fn check_slot(client: &mut Client, source: &Source, position: u64) -> Result<()> {
    let is_same_log =
        client.timeline()? == source.progress.timeline && client.end_of_log()? >= position;
    let problem = client.slot_problem(&source.progress.slot, position)?;
    match problem.or((!is_same_log).then_some("is on a server that was replaced or restored")) {
        Some(problem) => {
            Err(slot::unusable(&source.definition.object.name(), &source.progress.slot, problem))
        }
        None => Ok(()),
    }
}
