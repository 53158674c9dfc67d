//! Full-text segments on their own.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::StringArray;
use arrow::buffer::BooleanBuffer;
use fastrand::Rng;
use fragmenta_conformance::Segment;
use fragmenta_filter::{Analyzer, LANGUAGES, Words};
use fragmenta_format::Options;
use fragmenta_indexes::{Budget, Clause, Ranking, TextSegment, Top, method};

use crate::segment::{batch, options};

/// The n-th of 200 words is about 1/n times as common as the first.
fn word(random: &mut Rng) -> String {
    format!("w{}", 200f64.powf(random.usize(..1000) as f64 / 1000.0) as u32)
}

fn clause(random: &mut Rng, depth: usize) -> Clause {
    let weight = random.usize(..40) as f64 / 8.0;
    let kind = if depth == 0 { random.usize(..3) } else { random.usize(2..9) };
    let mut parts = |least: usize, most: usize| {
        (0..random.usize(least..=most)).map(|_| clause(random, depth - 1)).collect::<Vec<_>>()
    };
    match kind {
        0 | 1 => Clause::Term(word(random), weight),
        2 => {
            let text = format!("{} w{}", word(random), random.usize(1..4));
            let words = Words::new(&text, random.choice([0, 3]), Analyzer::default()).unwrap();
            Clause::Phrase { terms: words.terms, spacing: words.phrase.unwrap(), weight }
        }
        3 => Clause::Best(parts(0, 3)),
        4 => Clause::Boost {
            positive: parts(1, 1).remove(0).into(),
            negative: parts(1, 1).remove(0).into(),
            factor: weight,
        },
        5 | 6 => Clause::any(parts(1, 5)),
        _ => Clause::Boolean { must: parts(0, 2), should: parts(0, 3), must_not: parts(0, 1) },
    }
}

/// Scores one text, with no index.
fn score(clause: &Clause, words: &[&str], average: f64) -> Option<f64> {
    let bm25 = |weight: f64, count: usize| {
        let (count, length) = (count as f64, words.len() as f64);
        (count > 0.0)
            .then(|| weight * count * 2.2 / (count + 1.2 * (0.25 + 0.75 * length / average)))
    };
    let of = |part: &Clause| score(part, words, average);
    match clause {
        Clause::Term(term, weight) => {
            bm25(*weight, words.iter().filter(|word| *word == term).count())
        }
        Clause::Phrase { terms, spacing, weight } => {
            let follows = |at: &usize| {
                let mut later = words[at + 1..].iter().take(1 + spacing.slop as usize);
                words[*at] == terms[0] && later.any(|word| *word == terms[1])
            };
            bm25(*weight, (0..words.len()).filter(follows).count())
        }
        Clause::Best(parts) => parts.iter().filter_map(of).reduce(f64::max),
        Clause::Boost { positive, negative, factor } => {
            Some(of(positive)? * of(negative).map_or(1.0, |_| *factor))
        }
        Clause::Boolean { must, should, must_not } => {
            let required = must.iter().map(of).collect::<Option<Vec<f64>>>()?;
            let sum = required.into_iter().chain(should.iter().filter_map(of)).reduce(|a, b| a + b);
            sum.filter(|_| must_not.iter().all(|part| of(part).is_none()))
        }
    }
}

#[test]
fn every_pruned_search_equals_the_exhaustive_one() {
    let mut random = Rng::with_seed(1);
    let mut text = |row: usize| {
        (0..random.usize(..4 + row % 5000 / 100))
            .map(|_| word(&mut random))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let texts: Vec<String> = (0..20_000).map(&mut text).collect();
    let words = Vec::from_iter(texts.iter().map(|text| Vec::from_iter(text.split_whitespace())));
    let rows = batch(Arc::new(StringArray::from(texts.clone())));
    for budget in [Budget::default(), Budget::new(1 << 20)] {
        let built = Segment::build(method("fts").unwrap(), &rows, 3000, &Options::new(), budget)
            .unwrap()
            .remove(0);
        let segment = TextSegment::open(built.open()).unwrap();
        for round in 0..150 {
            let clause = clause(&mut random, round % 4);
            let average = random.choice([0.5, 25.0, 900.0]).unwrap();
            let mask = random
                .bool()
                .then(|| BooleanBuffer::collect_bool(texts.len(), |_| random.u32(..3) == 0));

            let all = segment.score_all(&clause, average, mask.as_ref()).unwrap();
            for row in (round..texts.len()).step_by(23) {
                let found = all.binary_search_by_key(&(row as u32), |(row, _)| *row).ok();
                let is_allowed = mask.as_ref().is_none_or(|mask| mask.value(row));
                let expected = score(&clause, &words[row], average).filter(|_| is_allowed);
                assert_eq!(found.map(|index| all[index].1), expected, "{clause:?}");
            }
            let mut all = Vec::from_iter(all.into_iter().map(|(row, score)| (score as f32, row)));
            all.sort_by(|a, b| b.0.total_cmp(&a.0));
            for count in [1, 10, 300] {
                let mut top = Top::new(count);
                segment.score_top(&clause, average, mask.as_ref(), &mut top).unwrap();
                let best = &all[..count.min(all.len())];
                assert_eq!(top.into_best().collect::<Vec<_>>(), best, "{clause:?}");
            }
        }
    }
}

#[test]
fn similar_terms_are_found_across_pages() {
    let terms: Vec<String> = (0..3000).map(|number| format!("é{number}")).collect();
    let raw = options(&[("base_tokenizer", "raw"), ("ascii_folding", "false")]);
    let built = Segment::build(
        method("fts").unwrap(),
        &batch(Arc::new(StringArray::from(terms.clone()))),
        3000,
        &raw,
        Budget::default(),
    )
    .unwrap()
    .remove(0);
    for (word, edits, prefix) in [("é1234", 1, 0), ("e999", 2, 0), ("é29", 2, 2), ("é5", 9, 9)] {
        let mut found = BTreeSet::new();
        let start = word.chars().take(prefix).collect::<String>();
        TextSegment::open(built.open()).unwrap().similar(word, edits, prefix, &mut found).unwrap();
        let near = terms.iter().map(|term| (strsim::levenshtein(word, term) as u32, term.clone()));
        assert_eq!(
            found,
            near.filter(|(distance, term)| *distance <= edits && term.starts_with(&start))
                .collect()
        );
    }
}

fn analyzer(given: &[(&str, &str)]) -> Analyzer {
    let Some(Ranking::Text(analyzer)) =
        method("full-text").unwrap().ranking(&options(given)).unwrap()
    else {
        panic!()
    };
    analyzer
}

#[test]
fn each_option_of_the_analyzer_does_what_it_says() {
    let terms = |given: &[(&str, &str)], text: &str| {
        analyzer(given)
            .terms(text)
            .into_iter()
            .map(|(position, term)| format!("{position}:{term}"))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let text = "The Résumés, running-dogs";
    assert_eq!(analyzer(&[]), Analyzer::default());
    assert_eq!(terms(&[], text), "1:resum 2:run 3:dog");
    assert_eq!(terms(&[], "re\u{301}sume\u{301} 東京 Москва"), "0:resum 1:東 2:東京 3:京 5:москва");
    assert_eq!(terms(&[], "iOS版2"), "0:io 1:版 3:2");
    assert_eq!(terms(&[("base_tokenizer", "simple")], "iOS版2 東京"), "0:ios版2 1:東京");
    let (icu, jieba) = ([("base_tokenizer", "icu")], [("base_tokenizer", "jieba")]);
    assert_eq!(terms(&icu, "北京是中国的首都。"), "0:北京 1:是 2:中国 3:的 4:首都");
    assert_eq!(terms(&icu, "ภาษาไทยง่าย"), "0:ภาษา 1:ไทย 2:ง่าย");
    assert_eq!(terms(&icu, "The dogs can't, 3.14 Москва"), "1:dog 2:can't 3:3.14 4:москва");
    assert_eq!(
        terms(&jieba, "我在北京大学, cafés版"),
        "0:我 1:在 2:北京 3:北京大学 4:大学 5:cafe 6:版"
    );
    assert_eq!(terms(&jieba, text), terms(&[], text));
    assert_eq!(terms(&[("stem", "false")], text), "1:resumes 2:running 3:dogs");
    assert_eq!(
        terms(&[("stem", "false"), ("lower_case", "FALSE")], text),
        "0:The 1:Resumes 2:running 3:dogs"
    );
    assert_eq!(
        terms(&[("remove_stop_words", "false"), ("ascii_folding", "false")], text),
        "0:the 1:résumé 2:run 3:dog"
    );
    assert_eq!(terms(&[("max_token_length", "7")], text), "3:dog");
    assert_eq!(
        terms(&[("base_tokenizer", "whitespace"), ("stem", "false")], text),
        "1:resumes, 2:running-dogs"
    );
    assert_eq!(
        terms(&[("base_tokenizer", "raw"), ("stem", "false")], text),
        "0:the resumes, running-dogs"
    );
    assert_eq!(
        terms(&[("base_tokenizer", "ngram"), ("min_ngram_length", "2")], "東京都"),
        "0:東京 1:東京都 2:京都"
    );
    assert_eq!(
        terms(
            &[("base_tokenizer", "ngram"), ("min_ngram_length", "1"), ("prefix_only", "true")],
            "xyzw"
        ),
        "0:x 1:xy 2:xyz"
    );
    assert_eq!(terms(&[("language", "german")], "Die Häuser und Katzen"), "1:haus 3:katz");
    assert!(LANGUAGES.iter().all(|language| !terms(&[("language", language)], "zzz").is_empty()));
}
