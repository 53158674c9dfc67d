//! Full-text segments on their own.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::StringArray;
use arrow::buffer::BooleanBuffer;
use fastrand::Rng;
use fragmenta_conformance::Segment;
use fragmenta_filter::{Analyzer, LANGUAGES};
use fragmenta_format::Options;
use fragmenta_indexes::{Budget, Clause, MatchMode, Ranking, TextSegment, Top, method};

use crate::segment::{batch, options};

/// The n-th of 200 words is about 1/n times as common as the first.
fn word(random: &mut Rng) -> String {
    format!("w{}", 200f64.powf(random.usize(..1000) as f64 / 1000.0) as u32)
}

#[test]
fn skipping_blocks_gives_what_scoring_everything_does() {
    let mut random = Rng::with_seed(1);
    let mut text = |row: usize| {
        (0..random.usize(..4 + row % 5000 / 100))
            .map(|_| word(&mut random))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let texts: Vec<String> = (0..20_000).map(&mut text).collect();
    let rows = batch(Arc::new(StringArray::from(texts.clone())));
    for budget in [Budget::default(), Budget::new(1 << 20)] {
        let built = Segment::build(method("fts").unwrap(), &rows, 3000, &Options::new(), budget)
            .unwrap()
            .remove(0);
        let segment = TextSegment::open(built.open()).unwrap();
        let having = (0..)
            .zip(&texts)
            .filter(|(_, text)| text.split(' ').any(|word| word == "w1"))
            .map(|(row, _)| row);
        let first = Clause {
            words: vec![vec![("w1".into(), 1.0)]],
            mode: MatchMode::Any,
            average_length: 9.0,
        };
        assert!(
            segment.score_all(&first, None).unwrap().into_iter().map(|(row, _)| row).eq(having)
        );

        for _ in 0..100 {
            let mut term = |_| (word(&mut random), (1 + random.usize(..40)) as f64 / 8.0);
            let mut words: Vec<Vec<(String, f64)>> =
                [1, 1, 3, 1, 1].map(|terms| (0..terms).map(&mut term).collect()).into();
            words.truncate(1 + random.usize(..5));
            let clause = Clause {
                words,
                mode: MatchMode::Any,
                average_length: random.choice([0.5, 25.0, 900.0]).unwrap(),
            };
            let mask = random
                .bool()
                .then(|| BooleanBuffer::collect_bool(texts.len(), |_| random.u32(..3) == 0));
            let count = random.choice([1, 10, 300]).unwrap();

            let mut all: Vec<(f32, u32)> = segment
                .score_all(&clause, mask.as_ref())
                .unwrap()
                .into_iter()
                .map(|(row, score)| (score as f32, row))
                .collect();
            all.sort_by(|a, b| b.0.total_cmp(&a.0));
            let mut top = Top::new(count);
            segment.score_top(&clause, mask.as_ref(), &mut top).unwrap();
            assert_eq!(
                top.into_best().collect::<Vec<_>>(),
                all[..count.min(all.len())],
                "{clause:?}"
            );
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
    assert_eq!(terms(&[], "re\u{301}sume\u{301} 東京 Москва"), "0:resum 1:東京 2:москва");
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
