//! A generator of random edits.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema as ArrowSchema};
use fastrand::Rng;
use fragmenta_coverage::{FragmentId, RowId, RowList, RowSet};
use fragmenta_format::*;

/// Generates valid edits of every kind. `live` is a naive model of each fragment's live rows.
pub(crate) struct Author {
    pub(crate) manifest: Manifest,
    pub(crate) live: BTreeMap<FragmentId, BTreeSet<RowId>>,
    rng: Rng,
}

impl Author {
    pub(crate) fn new(seed: u64) -> Self {
        Self { manifest: Manifest::default(), live: BTreeMap::new(), rng: Rng::with_seed(seed) }
    }

    fn file(&mut self) -> FileRef {
        let mut file = FileRef::default();
        file.name = format!("data/{}", self.rng.u64(..));
        file.size = self.rng.u64(..9999);
        file
    }

    pub(crate) fn data(&mut self, rows: &RowList) -> DataFile {
        DataFile::new(self.file(), vec![FieldId::new(0)], rows.count(), 8)
    }

    pub(crate) fn add_fragment(&mut self, counters: &mut Counters, partition: u8) -> Change {
        let id = counters.take_fragment().unwrap();
        let rows = counters.take_rows(self.rng.u32(2..7)).unwrap();
        self.live.insert(id, rows.set().iter().collect());
        let fragment =
            Fragment::new(id, Partition::new(vec![partition]), rows.clone(), self.data(&rows));

        Change::AddFragment(Arc::new(fragment))
    }

    fn changes(&mut self, counters: &mut Counters) -> Vec<Change> {
        if self.manifest.version() == Version::new(0) {
            let fields = ["a", "b"].map(|name| Field::new(name, DataType::Int64, true));
            let schema = Schema::new(&ArrowSchema::new(fields.to_vec()), counters).unwrap();
            return vec![Change::SetSchema(schema)];
        }
        let fragments: Vec<_> = self.manifest.fragments().iter().cloned().collect();
        if fragments.is_empty() || self.rng.u8(..4) == 0 {
            let count = self.rng.choice([1, 1, 2, 200]).unwrap();
            let partition = self.rng.u8(..3);
            return (0..count).map(|_| self.add_fragment(counters, partition)).collect();
        }
        let fragment = self.rng.choice(&fragments).unwrap();
        if self.rng.u8(..3) == 0 {
            return vec![self.metadata_change(fragment.rows.set().clone())];
        }
        let only = [fragment.id].into_iter().collect();
        let name = format!("n{}", self.rng.u8(..3));
        let row: RowSet = fragment.live().first().into_iter().collect();
        let rows = RowList::new(row.clone()).unwrap();
        let mut layer = Layer::new(self.data(&rows), rows);
        layer.masked = if self.rng.bool() { row.clone() } else { RowSet::new() };
        let index = self.manifest.indexes().first().cloned();
        vec![match (self.rng.u8(..9), index) {
            (0, _) if fragment.live_count() > 1 => {
                self.live.get_mut(&fragment.id).unwrap().pop_first();
                Change::DeleteRows(row)
            }
            (0 | 1, _) => {
                self.live.remove(&fragment.id);
                Change::RemoveFragments(only)
            }
            (2, _) => Change::AddLayer { fragments: only, layer: Arc::new(layer) },
            (3, _) => {
                let removed = vec![fragment.layers[0].data.file.name.clone()];
                Change::RewriteLayers {
                    fragment: fragment.id,
                    removed,
                    added: Some(Arc::new(layer)),
                }
            }
            (4, _) if self.rng.bool() => {
                Change::SetTag { name, version: self.rng.bool().then(|| Version::new(1)) }
            }
            (4, _) => Change::SetProperty { name, value: self.rng.bool().then(|| "value".into()) },
            (5, _) => Change::SetFloors(Floors {
                version: self.manifest.version(),
                writer: self.manifest.version(),
            }),
            (_, None) => {
                let options = [("zone_size".to_owned(), "7".to_owned())].into();
                let definition = IndexDefinition::new(
                    name,
                    "btree".into(),
                    vec![IndexKey::Column(FieldId::new(0))],
                    options,
                    Addressing::Address,
                );
                Change::DefineIndex {
                    index: counters.take_index().unwrap(),
                    definition: Arc::new(definition),
                }
            }
            (kind, Some(index)) => match index
                .segments
                .first()
                .map(|segment| (segment.file.name.clone(), segment.built.first()))
            {
                None => {
                    let segment = Segment::new(
                        self.file(),
                        fragment.rows.clone(),
                        Options::new(),
                        SegmentVersions::new(1, 2),
                    );
                    Change::AddSegment { index: index.id, segment: Arc::new(segment) }
                }
                Some((segment, first)) if kind == 6 => Change::Uncover {
                    index: index.id,
                    segment,
                    rows: RowSet::consecutive(first, 1),
                },
                Some((segment, _)) if kind == 7 => {
                    Change::RemoveSegment { index: index.id, segment }
                }
                Some(_) => Change::DropIndex(index.id),
            },
        }]
    }

    /// Returns a change to a computed column, a scope, the lineage or another small part of the manifest.
    fn metadata_change(&mut self, rows: RowSet) -> Change {
        let field = FieldId::new(1);
        let is_computed = self.manifest.computed_by_id(field).is_some();
        match (self.rng.u8(..9), self.manifest.indexes().first()) {
            (0, _) => Change::AddLocation(format!("/location/{}", self.rng.u8(..3))),
            (1, _) => Change::MarkLost(self.file().name),
            (2, _) => {
                let source = (ObjectId::new(self.rng.u128(..)), Version::new(self.rng.u64(..)));
                Change::SetLineage(Arc::new([source].into()))
            }
            (3, _) => Change::RequireFeatures(Features::one_log()),
            (4, Some(index)) => {
                let listed = [Partition::new(vec![self.rng.u8(..3)])].into();
                let scope =
                    if self.rng.bool() { Scope::Only(listed) } else { Scope::AllBut(listed) };
                Change::SetScope { index: index.id, scope }
            }
            (5 | 6, _) if is_computed => Change::CoverColumn { field, rows },
            (7, _) if is_computed => Change::UncoverColumn { field, rows },
            _ => {
                let inputs = vec![FieldId::new(0)];
                let expression = Generator::Expression(StoredExpression {
                    text: "$1 + 1".into(),
                    inputs: inputs.clone(),
                    data_type: DataType::Int64,
                    semantics: SEMANTICS,
                });
                let function = Generator::Function {
                    name: "f".into(),
                    version: 3,
                    inputs,
                    parameters: vec!["x".into()],
                    data_type: DataType::Int64,
                };
                let generator = self.rng.choice([Some(expression), Some(function), None]).unwrap();
                Change::SetGenerator { field, generator: generator.map(Arc::new) }
            }
        }
    }

    pub(crate) fn edit(
        &mut self,
        changes: impl FnOnce(&mut Self, &mut Counters) -> Vec<Change>,
    ) -> Edit {
        let mut counters = self.manifest.counters();
        let changes = changes(self, &mut counters);
        let stamp = Stamp {
            version: self.manifest.version().next(),
            transaction: TransactionId::new(u128::MAX - 1),
            timestamp: Timestamp::new(5),
            lead: 2,
        };
        Edit::new(stamp, "test", counters, changes)
    }

    pub(crate) fn step(&mut self) -> Edit {
        let edit = self.edit(Self::changes);
        self.manifest.apply(&edit).unwrap();
        edit
    }
}
