//! Registering a method from outside the crate.

use fragmenta_filter::Query;
use fragmenta_format::{Error, Options, Result, SegmentVersions};
use fragmenta_indexes::{
    Job, KeySource, Matches, Method, Metric, OptionSpec, Ranking, SegmentFile, Written, method,
    methods, register,
};

/// A btree under another name.
#[derive(Debug, Default)]
struct Renamed {
    name: &'static str,
    aliases: &'static [&'static str],
    options: &'static [OptionSpec],
    ranking: Option<Ranking>,
}

impl Method for Renamed {
    fn name(&self) -> &'static str {
        self.name
    }

    fn aliases(&self) -> &'static [&'static str] {
        self.aliases
    }

    fn options(&self) -> &'static [OptionSpec] {
        self.options
    }

    fn ranking(&self, _options: &Options) -> Result<Option<Ranking>> {
        Ok(self.ranking)
    }

    fn versions(&self) -> SegmentVersions {
        SegmentVersions::new(1, 1)
    }

    fn is_exact(&self) -> bool {
        true
    }

    fn can_merge(&self) -> bool {
        false
    }

    fn build(&self, keys: &dyn KeySource, job: Job<'_>) -> Result<Vec<Written>> {
        method("btree")?.build(keys, job)
    }

    fn search(&self, file: &SegmentFile<'_>, query: &Query) -> Result<Matches> {
        method("btree")?.search(file, query)
    }
}

#[test]
fn a_method_is_registered_only_if_the_engine_can_use_it() {
    const RESERVED: &[OptionSpec] = &[OptionSpec::count("num_segments", 1)];
    let named = |name| Renamed { name, ..Renamed::default() };
    let add = |method: Renamed| register(Box::leak(Box::new(method)));

    assert!(matches!(add(named("BTree")), Err(Error::AlreadyExists { .. })));
    assert!(matches!(
        add(Renamed { aliases: &["inverted"], ..named("mine") }),
        Err(Error::AlreadyExists { .. })
    ));
    assert!(matches!(add(named("")), Err(Error::InvalidInput { .. })));
    assert!(matches!(
        add(Renamed { options: RESERVED, ..named("mine") }),
        Err(Error::InvalidInput { .. })
    ));
    let ranking = Some(Ranking::Vector(Metric::L2));
    assert!(matches!(add(Renamed { ranking, ..named("mine") }), Err(Error::Unsupported { .. })));
    assert!(method("mine").is_err());

    add(Renamed { aliases: &["ours"], ..named("mine") }).unwrap();
    assert_eq!(method("OURS").unwrap().name(), "mine");
    assert_eq!(methods().last().unwrap().name(), "mine");
    assert_eq!(add(named("ours")).unwrap_err().to_string(), "index method 'ours' already exists");
}
