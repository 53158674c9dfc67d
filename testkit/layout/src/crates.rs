//! The crates of the workspace, and which may use which.

use std::path::{Path, PathBuf};

use toml::Table;

/// What the synchronous crates must not depend on. The store's feature `cloud` brings Tokio, but only as an option.
const SYNCHRONOUS: &[&str] = &["datafusion", "tokio"];

/// Each crate's folder, and the packages that it must not depend on. A crate may use only the crates before it.
pub(crate) const LAYERS: &[(&str, &[&str])] = &[
    ("coverage", &["arrow", "datafusion", "tokio"]),
    ("store", &["fragmenta-coverage", "arrow", "datafusion"]),
    ("testkit/store", &["fragmenta-coverage", "arrow", "datafusion", "tokio"]),
    ("filter", &["fragmenta-store", "datafusion", "tokio"]),
    ("format", SYNCHRONOUS),
    ("memory", SYNCHRONOUS),
    ("indexes", &["fragmenta-coverage", "datafusion", "tokio"]),
    ("testkit/conformance", SYNCHRONOUS),
    ("planner", &["fragmenta-store", "datafusion", "tokio"]),
    ("commit", &["fragmenta-indexes", "fragmenta-planner", "datafusion", "tokio"]),
    ("scan", &["fragmenta-commit", "datafusion", "tokio"]),
    ("engine", SYNCHRONOUS),
    ("examples/custom-index", SYNCHRONOUS),
    ("io", &["datafusion", "tokio", "clap", "indicatif"]),
    ("postgres", SYNCHRONOUS),
    ("sources", SYNCHRONOUS),
    ("query/semantics", &["fragmenta"]),
    ("query/provider", &["fragmenta-io"]),
    ("query/views", &["fragmenta-io"]),
    ("query/sql", &["clap", "pyo3"]),
    ("server", &["fragmenta-commit", "clap"]),
    ("cli", &["fragmenta-format", "fragmenta-commit"]),
    ("python", &["fragmenta-format", "fragmenta-commit"]),
    ("jvm/native", &["fragmenta-format", "fragmenta-commit"]),
    ("testkit", &[]),
    ("testkit/fuzz", &[]),
    ("testkit/layout", &[]),
    ("examples/custom-store", &["fragmenta"]),
    ("bench", &[]),
    ("bench/tpch", &[]),
];

/// A member of the workspace.
pub(crate) struct Crate {
    /// Its folder, from the workspace's root.
    pub(crate) folder: &'static str,
    manifest: Table,
}

fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn manifest_in(folder: &str) -> Table {
    let text = std::fs::read_to_string(workspace().join(folder).join("Cargo.toml"));
    text.ok()
        .and_then(|text| text.parse().ok())
        .unwrap_or_else(|| panic!("{folder} has no manifest"))
}

#[cfg(test)]
pub(crate) fn members() -> Vec<String> {
    manifest_in(".")["workspace"]["members"].clone().try_into().expect("the members are names")
}

impl Crate {
    pub(crate) fn read(folder: &'static str) -> Self {
        Self { folder, manifest: manifest_in(folder) }
    }

    /// The file of its root module.
    pub(crate) fn root(&self) -> PathBuf {
        let library = workspace().join(self.folder).join("src/lib.rs");
        if library.exists() { library } else { library.with_file_name("main.rs") }
    }

    /// Whether it is a library that other projects can depend on.
    pub(crate) fn has_api(&self) -> bool {
        self.root().ends_with("lib.rs") && self.manifest["package"].get("publish").is_none()
    }

    pub(crate) fn api_path(&self) -> PathBuf {
        workspace().join(self.folder).join("public-api.txt")
    }

    fn package(&self) -> &str {
        self.manifest["package"]["name"].as_str().expect("a package has a name")
    }

    /// The packages that its library or program uses. Its tests may use others.
    fn dependencies(&self) -> impl Iterator<Item = &String> {
        self.manifest
            .get("dependencies")
            .and_then(toml::Value::as_table)
            .into_iter()
            .flat_map(Table::keys)
    }
}

/// A message for each dependency that [`LAYERS`] forbids. `crates` are in the order of that list.
pub(crate) fn forbidden_dependencies(crates: &[Crate]) -> Vec<String> {
    let mut problems = Vec::new();
    for (position, (member, (_, forbidden))) in crates.iter().zip(LAYERS).enumerate() {
        let is_later = |name: &str| crates[position..].iter().any(|later| later.package() == name);
        let wrong = member
            .dependencies()
            .filter(|name| is_later(name) || forbidden.contains(&name.as_str()));
        problems.extend(wrong.map(|name| format!("{} must not depend on {name}", member.folder)));
    }
    problems
}
