//! Writes an fts segment. Each round of rows that fits the budget becomes one shard, so nothing is spilled.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use arrow::array::{Array, RecordBatch};
use fragmenta_filter::{Analyzer, texts, word_at_or_after};
use fragmenta_format::{BlockWriter, Error, FileRef, Result};
use rayon::prelude::*;

use super::encode::EncodedTerms;
use super::layout::{PAGE_LENGTHS, PAGE_TERMS, Root, Shard, Terms};
use super::vocabulary::{Part, Vocabulary};
use crate::codec::Encoder;
use crate::key_list::{ByteStrings, KeyList};
use crate::source::PartLoader;
use crate::{Budget, Job, KeySource};

/// The approximate number of term occurrences that one parallel task encodes.
const TASK_OCCURRENCES: u64 = 64 << 10;

pub(super) fn build(keys: &dyn KeySource, analyzer: Analyzer, job: Job<'_>) -> Result<FileRef> {
    let mut loader = PartLoader::new(keys, job.budget)?;
    let mut out = (job.create)()?;
    let mut shards = Vec::new();
    while !loader.is_done() {
        let first = loader.rows_read();
        let vocabulary_pool = Mutex::new(Vec::new());
        let vocabulary_count = AtomicUsize::new(0);
        let lock = || vocabulary_pool.lock().unwrap_or_else(PoisonError::into_inner);
        let parts = loader.next_round(|start: u32, part: &RecordBatch| {
            let texts = texts(part.column(0)).map_err(Error::invalid)?;
            let mut vocabulary = lock()
                .pop()
                .unwrap_or_else(|| Vocabulary::new(vocabulary_count.fetch_add(1, Relaxed)));
            let invert = |offset: usize| {
                vocabulary.invert(
                    &analyzer,
                    start - first + offset as u32,
                    &texts.slice(offset, Part::MAX_ROWS.min(texts.len() - offset)),
                )
            };
            let (parts, bytes): (Vec<Part>, Vec<usize>) =
                (0..texts.len()).step_by(Part::MAX_ROWS).map(invert).unzip();
            lock().push(vocabulary);
            Ok((parts, bytes.into_iter().sum()))
        });
        let mut parts: Vec<Part> = parts?.into_iter().flatten().collect();
        lock().sort_by_key(|vocabulary| vocabulary.number);
        let vocabularies: Vec<ByteStrings> =
            lock().drain(..).map(|vocabulary| vocabulary.terms).collect();
        let terms = sort_terms(&vocabularies, &mut parts);
        shards.push(write(
            &terms,
            &parts,
            first..loader.rows_read(),
            analyzer.with_position,
            job.budget,
            &mut out,
        )?);
    }
    out.finish(&Root { has_positions: analyzer.with_position, shards }.encode())
}

/// Returns the distinct terms of all vocabularies in order. Renumbers each part's terms by their positions in that
/// list, and sorts them.
fn sort_terms<'a>(vocabularies: &'a [ByteStrings], parts: &mut [Part]) -> Vec<&'a [u8]> {
    // Most terms differ in their first 8 bytes, which compare as an integer without following a pointer.
    let start = |term: &[u8]| word_at_or_after(&term[..term.len().min(8)]).unwrap_or(u64::MAX);
    let each = |(vocabulary, words): (usize, &'a ByteStrings)| {
        (0..words.ends.len())
            .map(move |number| ((start(words.get(number)), words.get(number)), vocabulary, number))
    };
    let mut all: Vec<_> = vocabularies.iter().enumerate().flat_map(each).collect();
    all.par_sort_unstable_by_key(|(term, ..)| *term);

    let mut terms = Vec::new();
    let mut places =
        vocabularies.iter().map(|words| vec![0; words.ends.len()]).collect::<Vec<Vec<u32>>>();
    for equal in all.chunk_by(|a, b| a.0 == b.0) {
        equal
            .iter()
            .for_each(|(_, vocabulary, number)| places[*vocabulary][*number] = terms.len() as u32);
        terms.push(equal[0].0.1);
    }
    parts.par_iter_mut().for_each(|part| {
        part.terms.iter_mut().for_each(|(term, _)| *term = places[part.vocabulary][*term as usize]);
        radsort::sort_by_key(&mut part.terms, |(term, _)| *term);
    });
    terms
}

fn write(
    terms: &[&[u8]],
    parts: &[Part],
    rows: Range<u32>,
    with_position: bool,
    budget: Budget,
    out: &mut BlockWriter,
) -> Result<Shard> {
    let mut entries = Vec::with_capacity(terms.len());
    let mut first_rows = Vec::new();
    for term_ranges in term_ranges(terms.len(), parts).chunks(4 * budget.workers()) {
        let encode = |terms: &Range<u32>| EncodedTerms::encode(terms.clone(), parts, with_position);
        for mut encoded in
            term_ranges.par_iter().with_max_len(1).map(encode).collect::<Vec<EncodedTerms>>()
        {
            encoded.entries.iter_mut().for_each(|entry| entry.block += out.blocks());
            entries.append(&mut encoded.entries);
            first_rows.append(&mut encoded.first_rows);
            encoded.pages.iter().try_for_each(|page| out.write(page))?;
        }
    }
    let dictionary = out.blocks();
    for (terms, entries) in terms.chunks(PAGE_TERMS).zip(entries.chunks(PAGE_TERMS)) {
        out.write(&Terms::encode(&KeyList::Bytes(terms.iter().copied().collect()), entries))?;
    }
    let lengths = || parts.iter().flat_map(|part| &part.lengths).copied();
    let mut rest = lengths();
    for _ in rows.clone().step_by(PAGE_LENGTHS) {
        out.write(
            &Encoder::default()
                .list(&rest.by_ref().take(PAGE_LENGTHS).collect::<Vec<u32>>())
                .finish(),
        )?;
    }
    Ok(Shard {
        rows,
        documents: lengths().filter(|length| *length > 0).count() as u32,
        terms: lengths().map(u64::from).sum(),
        dictionary,
        first_rows,
        first_terms: KeyList::Bytes(terms.iter().copied().step_by(PAGE_TERMS).collect()),
    })
}

fn term_ranges(terms: usize, parts: &[Part]) -> Vec<Range<u32>> {
    let mut counts = vec![0u64; terms];
    parts
        .iter()
        .flat_map(|part| &part.terms)
        .for_each(|(term, span)| counts[*term as usize] += span.len() as u64);
    let mut term_ranges = Vec::new();
    let mut start = 0;
    let mut occurrences = 0;
    for (end, count) in (1..).zip(counts) {
        occurrences += count;
        if occurrences >= TASK_OCCURRENCES || end as usize == terms {
            term_ranges.push(start..end);
            (start, occurrences) = (end, 0);
        }
    }
    term_ranges
}
