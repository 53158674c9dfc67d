//! Full-text search against a naive BM25, across histories.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fragmenta::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use fragmenta::{IndexSpec, Match, Operand, RowId, Table, TextQuery, WriteOptions, col};
use fragmenta_testkit::{
    Cell, Comparison, Filter, Model, OpenDatabase, Random, TestStore, seeded, strategies,
};
use proptest::prelude::*;

use crate::fixtures::{assert_sound, compact, ids};

/// Each word, and its term.
const WORDS: [(&str, Option<&str>); 10] = [
    ("fox", Some("fox")),
    ("Foxes", Some("fox")),
    ("box", Some("box")),
    ("fix", Some("fix")),
    ("red", Some("red")),
    ("RED", Some("red")),
    ("bed", Some("bed")),
    ("running", Some("run")),
    ("café", Some("cafe")),
    ("the", None),
];

type Scores = BTreeMap<RowId, f64>;

fn text(random: &mut Random, most: usize) -> String {
    (0..random.below(most + 1)).map(|_| random.pick(&WORDS).0).collect::<Vec<_>>().join(" ")
}

fn terms(text: &str) -> Vec<Option<&'static str>> {
    text.split_whitespace()
        .map(|word| WORDS.iter().find(|(other, _)| *other == word).unwrap().1)
        .collect()
}

/// The rows that have a word, in one column. `None` is the one stop word.
struct Naive(BTreeMap<RowId, Vec<Option<&'static str>>>);

impl Naive {
    fn new(model: &Model, column: &Operand) -> Self {
        let at = model.columns().iter().position(|name| *name == column.to_string()).unwrap();
        let tokenize = |cell: &Cell| {
            if let Cell::Bytes(text) = cell {
                terms(str::from_utf8(text).unwrap())
            } else {
                Vec::new()
            }
        };
        Self(
            model
                .rows()
                .iter()
                .map(|(id, row)| (*id, tokenize(&row[at])))
                .filter(|(_, terms)| !terms.is_empty())
                .collect(),
        )
    }

    fn documents(&self) -> usize {
        self.0.values().filter(|terms| terms.iter().any(Option::is_some)).count()
    }

    fn idf(&self, term: Option<&str>) -> f64 {
        let having = self.0.values().filter(|terms| terms.contains(&term)).count();
        let lacking = self.documents().saturating_sub(having);
        (1.0 + (lacking as f64 + 0.5) / (having as f64 + 0.5)).ln()
    }

    fn bm25(&self, row: &[Option<&str>], idf: f64, count: usize) -> Option<f64> {
        let total = self.0.values().flatten().flatten().count();
        let average = total.max(1) as f64 / self.documents().max(1) as f64;
        let (count, length) = (count as f64, row.iter().flatten().count() as f64);
        (count > 0.0).then(|| idf * count * 2.2 / (count + 1.2 * (0.25 + 0.75 * length / average)))
    }

    fn words(&self, query: &Match) -> Scores {
        let expand = |word: &str| {
            let live = self.0.values().flatten().flatten().filter(|term| {
                term.starts_with(&word[..word.len().min(query.prefix_length as usize)])
            });
            let near: BTreeSet<(usize, &str)> =
                live.map(|term| (strsim::levenshtein(word, term), *term)).collect();
            let near = near.into_iter().filter(|(edits, _)| *edits <= query.fuzziness as usize);
            near.take(query.max_expansions as usize).map(|(_, term)| term).collect::<Vec<&str>>()
        };
        let words: Vec<Vec<&str>> = terms(&query.words).into_iter().flatten().map(expand).collect();
        let score = |row: &[Option<&str>]| {
            let term = |term: &&str| {
                self.bm25(
                    row,
                    self.idf(Some(term)),
                    row.iter().filter(|other| **other == Some(term)).count(),
                )
            };
            let scores: Vec<f64> = words
                .iter()
                .filter_map(|terms| terms.iter().filter_map(term).reduce(f64::max))
                .collect();
            (!scores.is_empty() && (!query.needs_all || scores.len() == words.len()))
                .then(|| scores.iter().sum::<f64>() * query.boost)
        };
        self.0.iter().filter_map(|(id, row)| Some((*id, score(row)?))).collect()
    }

    fn phrase(&self, words: &str, slop: usize) -> Scores {
        fn follows(row: &[Option<&str>], at: usize, phrase: &[Option<&str>], slop: usize) -> bool {
            row.get(at) == Some(&phrase[0])
                && (phrase.len() == 1
                    || (0..=slop)
                        .any(|extra| follows(row, at + 1 + extra, &phrase[1..], slop - extra)))
        }
        let phrase = terms(words);
        let idf = phrase.iter().map(|term| self.idf(*term)).sum();
        let count = |row: &[Option<&str>]| {
            (0..row.len())
                .filter(|at| !phrase.is_empty() && follows(row, *at, &phrase, slop))
                .count()
        };
        self.0
            .iter()
            .filter_map(|(id, row)| Some((*id, self.bm25(row, idf, count(row))?)))
            .collect()
    }
}

fn naive(model: &Model, query: &TextQuery) -> Scores {
    let each =
        |parts: &[TextQuery]| parts.iter().map(|part| naive(model, part)).collect::<Vec<Scores>>();
    let by_row = |score: &dyn Fn(&RowId) -> Option<f64>| {
        model.rows().keys().filter_map(|id| Some((*id, score(id)?))).collect()
    };
    match query {
        TextQuery::Match(query) => Naive::new(model, &query.column).words(query),
        TextQuery::Phrase { column, words, slop } => {
            Naive::new(model, column).phrase(words, *slop as usize)
        }
        TextQuery::Best(parts) => {
            let parts = each(parts);
            by_row(&|id| parts.iter().filter_map(|part| part.get(id).copied()).reduce(f64::max))
        }
        TextQuery::Boolean { must, should, must_not } => {
            let (must, should, must_not) = (each(must), each(should), each(must_not));
            by_row(&|id| {
                let fits = must.iter().all(|part| part.contains_key(id))
                    && !must_not.iter().any(|part| part.contains_key(id));
                must.iter()
                    .chain(&should)
                    .filter_map(|part| part.get(id).copied())
                    .reduce(|a, b| a + b)
                    .filter(|_| fits)
            })
        }
        TextQuery::Boost { positive, negative, negative_boost } => {
            let (positive, negative) = (naive(model, positive), naive(model, negative));
            by_row(&|id| {
                Some(
                    positive.get(id)?
                        * if negative.contains_key(id) { *negative_boost } else { 1.0 },
                )
            })
        }
        _ => unreachable!(),
    }
}

fn query(random: &mut Random, depth: usize) -> TextQuery {
    let (column, words) = (random.pick(&["a", "a", "b"]), text(random, 3));
    let mut parts = |least: usize| {
        (0..least + random.below(2))
            .map(|_| query(random, depth.saturating_sub(1)))
            .collect::<Vec<_>>()
    };
    match depth {
        0 => {}
        _ if words.len() % 3 == 0 => return TextQuery::Best(parts(2)),
        _ if words.len() % 3 == 1 => {
            return TextQuery::Boolean { must: parts(0), should: parts(1), must_not: parts(0) };
        }
        _ => {
            return TextQuery::Boost {
                positive: parts(1).remove(0).into(),
                negative: parts(1).remove(0).into(),
                negative_boost: 0.25,
            };
        }
    }
    let mut query = Match::new(column, &words)
        .fuzziness(random.pick(&[0, 0, 1, 2]))
        .boost(random.pick(&[1.0, 2.5]));
    (query.needs_all, query.prefix_length, query.max_expansions) =
        (random.one_in(3), random.pick(&[0, 0, 1]), random.pick(&[1, 2, 50]));
    if random.one_in(3) {
        TextQuery::phrase(column, words, random.pick(&[0, 0, 1, 3]))
    } else {
        query.into()
    }
}

fn change(table: &Table, model: &mut Model, random: &mut Random) {
    let (number, index) =
        (Arc::new(Int64Array::from(vec![random.below(6) as i64])), random.pick(&["a", "b"]));
    let some = Filter::Compare("id".into(), Comparison::Eq, number);
    match random.below(9) {
        0..3 => {
            let rows = rows(random);
            table.append_with(rows.clone(), &WriteOptions::new().rows_per_fragment(5)).unwrap();
            model.append(&rows);
        }
        3 => {
            table.delete(some.to_predicate()).unwrap();
            model.delete(&model.matching(&some));
        }
        4 => {
            let new = text(random, 6);
            let set = |old: &RecordBatch| {
                Ok(RecordBatch::try_from_iter([(
                    index,
                    Arc::new(StringArray::new_repeated(&new, old.num_rows())) as ArrayRef,
                )])?)
            };
            table.update(some.to_predicate(), &[], set).unwrap();
            model.update(&model.matching(&some), index, |_| Cell::Bytes(new.clone().into()));
        }
        5 => drop(compact(table)),
        _ if table.indexes().unwrap().iter().all(|other| other.name != index) => {
            drop(table.create_index(index, IndexSpec::fts(index)).unwrap())
        }
        6 => drop(table.optimize_index(index, None).unwrap()),
        _ => drop(table.refresh_index(index).unwrap()),
    }
}

fn rows(random: &mut Random) -> RecordBatch {
    let ids: ArrayRef =
        Arc::new(Int64Array::from_iter_values((0..8).map(|_| random.below(6) as i64)));
    let mut texts = || {
        Arc::new(
            (0..8).map(|_| (!random.one_in(8)).then(|| text(random, 7))).collect::<StringArray>(),
        ) as ArrayRef
    };
    RecordBatch::try_from_iter_with_nullable([
        ("id", ids, true),
        ("a", texts(), true),
        ("b", texts(), true),
    ])
    .unwrap()
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn hits_and_scores_are_those_of_a_naive_bm25_after_any_history(mut random in strategies::random()) {
        let schema = rows(&mut random).schema();
        let (table, mut model) = (TestStore::new().open().create_table("t", schema.clone())?, Model::new(&schema));
        for _ in 0..20 {
            change(&table, &mut model, &mut random);
            for depth in [0, 0, 0, 1, 2] {
                let (query, count, least) = (query(&mut random, depth), random.pick(&[1, 3, 999]), random.pick(&[0, 0, 3]));
                let mut expected: Vec<(RowId, f64)> = naive(&model, &query).into_iter().filter(|(id, _)| model.rows()[id][0] >= least.into()).collect();
                expected.sort_by(|a, b| (b.1 as f32).total_cmp(&(a.1 as f32)));
                let expected: Vec<(RowId, f32)> = expected.into_iter().take(count).map(|(id, score)| (id, score as f32)).collect();

                let search = table.search(query.clone(), count)?;
                let search = if least > 0 { search.filter(col("id").ge(least)) } else { search };
                prop_assert_eq!(search.hits()?.iter().map(|hit| (hit.row, hit.score)).collect::<Vec<_>>(), expected, "{:?}", query);
            }
            let words = text(&mut random, 2);
            for (test, query) in [(col("a").has_words(&words), Match::new("a", &words).into()), (col("a").has_phrase(&words, 1), TextQuery::phrase("a", &words, 1))] {
                let expected = naive(&model, &query).into_keys().map(|id| model.rows()[&id][0].clone());
                prop_assert!(ids(table.scan()?.filter(test)).into_iter().map(Cell::from).eq(expected), "{}", query);
            }
        }
        assert_sound(&table);
    }
}

#[test]
fn uncovered_rows_are_tokenised_once() {
    let (_, table) = crate::fixtures::table(300, 100);
    let read = || {
        table
            .search(Match::new("name", "7"), 5)
            .unwrap()
            .select(["_score"])
            .collect_with_stats()
            .unwrap()
            .1
            .rows_read
            - 1
    };
    assert_eq!([read(), read()], [300, 0]);
    table.append(crate::fixtures::rows(300..310)).unwrap();
    crate::fixtures::commit(&table, crate::fixtures::set_key(&table, &[5], 0)).unwrap();
    assert_eq!(read(), 10);
}
