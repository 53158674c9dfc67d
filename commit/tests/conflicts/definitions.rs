//! Transactions on columns, computed columns, and the table as a whole.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema as ArrowSchema};
use fragmenta_commit::Action;
use fragmenta_format::{
    FieldId, Floors, Generator, Lineage, ObjectId, SEMANTICS, Schema, StoredExpression, Version,
};

use crate::model::{Computed, Effect, Model, Refusal, Rows, conflict_if};
use crate::writer::{Prepared, Writer, row_set};

fn set_columns(head: &mut Model, schema: &Schema) {
    head.columns = schema.columns().map(|(id, field)| (id, field.name().clone())).collect();
    head.next_field += head.columns.len() as u32;
}

impl Writer<'_> {
    fn new_column(&mut self) -> Field {
        Field::new(format!("c{}", self.files.unique()), DataType::Int64, true)
    }

    fn new_schema(&mut self) -> Schema {
        let columns = ArrowSchema::new(Vec::from_iter((0..4).map(|_| self.new_column())));
        Schema::new(&columns, &mut self.read.manifest.counters()).unwrap()
    }

    pub(crate) fn create_table(&mut self) -> Option<Prepared> {
        let schema = self.new_schema();
        Some(Prepared::new(Action::CreateTable(schema.clone()), move |head| {
            if !head.columns.is_empty() {
                return Err(Refusal::Invalid);
            }
            set_columns(head, &schema);
            Ok(Effect::NewVersion)
        }))
    }

    pub(crate) fn replace(&mut self) -> Option<Prepared> {
        let schema = self.new_schema();
        let (file, rows) = self.new_rows(schema.ids().to_vec());
        let read = self.read.model.clone();
        let is_derived = self.rng.bool();
        let action = Action::Replace {
            schema: schema.clone(),
            first_new_field: FieldId::new(read.next_field),
            files: vec![file.clone()],
            replaced: is_derived.then(|| read.rows.keys().copied().collect()),
        };
        let prepared = Prepared::new(action, move |head| {
            conflict_if(is_derived && head.has_changed(&read))?;
            conflict_if(head.next_field != read.next_field)?;
            head.rows.clear();
            head.indexes.clear();
            head.computed.clear();
            head.properties.clear();
            set_columns(head, &schema);
            head.insert(&file.partition, &rows);
            head.reset_at = head.version;
            Ok(Effect::NewVersion)
        });
        Some(Prepared { survives_reset: !is_derived, ..prepared.with_files().changing_contents() })
    }

    pub(crate) fn restore(&mut self) -> Option<Prepared> {
        let target = self.pick(&self.earlier[1..])?.clone();
        let prepared = Prepared::new(Action::Restore(target.manifest.clone()), move |head| {
            head.require_retained(target.model.version)?;
            let Model { rows, columns, computed, indexes, .. } = Model::clone(&target.model);
            *head =
                Model { rows, columns, computed, indexes, reset_at: head.version, ..head.clone() };
            head.uncover_lost_segments();
            Ok(Effect::NewVersion)
        });
        Some(prepared.changing_contents())
    }

    pub(crate) fn add_column(&mut self) -> Option<Prepared> {
        let column = Arc::new(self.new_column());
        let id = FieldId::new(self.read.model.next_field);
        let prepared = Prepared::new(Action::AddColumns(vec![(id, column.clone())]), move |head| {
            conflict_if(head.next_field != id.get())?;
            head.next_field += 1;
            head.columns.insert(id, column.name().clone());
            Ok(Effect::NewVersion)
        });
        Some(prepared.changing_contents())
    }

    /// Drops any column but the first, so that the table always has one.
    pub(crate) fn drop_column(&mut self) -> Option<Prepared> {
        let field = self.pick(self.fields().into_iter().skip(1))?;
        let prepared = Prepared::new(Action::DropColumn(field), move |head| {
            head.require_column(field)?;
            if head.indexes.values().any(|index| index.key == field)
                || head.computed.values().any(|column| column.input == field)
            {
                return Err(Refusal::Invalid);
            }
            head.columns.remove(&field);
            if head.computed.remove(&field).is_some() {
                head.redefined_at.insert(field, head.version);
            }
            Ok(Effect::NewVersion)
        });
        Some(Prepared { column: Some(field), ..prepared.changing_contents() })
    }

    pub(crate) fn rename_column(&mut self) -> Option<Prepared> {
        let field = self.field();
        let name = self.new_column().name().clone();
        let prepared = Prepared::new(Action::RenameColumn(field, name.clone()), move |head| {
            head.require_column(field)?;
            head.columns.insert(field, name.clone());
            Ok(Effect::NewVersion)
        });
        Some(Prepared { column: Some(field), ..prepared.changing_contents() })
    }

    pub(crate) fn set_generator(&mut self) -> Option<Prepared> {
        let field = self.field();
        let input = self.field();
        let generator = Arc::new(Generator::Expression(StoredExpression {
            text: format!("$1 + {}", self.files.unique()),
            inputs: vec![input],
            data_type: DataType::Int64,
            semantics: SEMANTICS,
        }));
        Some(Prepared::new(Action::SetGenerator(field, generator.clone()), move |head| {
            head.require_column(field)?;
            head.require_column(input)?;
            let mut upstream =
                std::iter::successors(Some(input), |id| Some(head.computed.get(id)?.input));
            if upstream.any(|id| id == field) {
                return Err(Refusal::Invalid);
            }
            let generator = generator.clone();
            head.computed.insert(field, Computed { generator, input, current: Rows::new() });
            head.redefined_at.insert(field, head.version);
            Ok(Effect::NewVersion)
        }))
    }

    pub(crate) fn compute(&mut self) -> Option<Prepared> {
        let read = self.read.model.clone();
        let (field, Computed { generator, input, .. }) = self.pick(read.computed.clone())?;
        let rows = self.rows(2)?;
        let same = &self.rows(4)? & &rows;
        let (layer, value) = self.layer(&rows, field);
        let action = Action::Compute { field, generator, layer, unchanged: row_set(&same) };
        let prepared = Prepared::new(action, move |head| {
            conflict_if(head.is_redefined(&read, field))?;
            let mut effect = Effect::Skipped;
            for id in &rows {
                if head.is_unchanged(&read, *id, &[input, field]) {
                    head.set(*id, field, value, same.contains(id));
                    head.computed.get_mut(&field).unwrap().current.insert(*id);
                    effect = Effect::NewVersion;
                }
            }
            Ok(effect)
        });
        Some(prepared.with_files())
    }

    /// Makes `prepared` part of a materialized view's refresh.
    pub(crate) fn in_refresh(&mut self, mut prepared: Prepared) -> Prepared {
        let from = self.read.model.lineage.clone();
        let to: Lineage = BTreeMap::from([(ObjectId::new(2), Version::new(self.files.unique()))]);
        prepared.actions.push(Action::Advance { from: from.clone(), to: to.clone() });
        let rule = prepared.rule;
        prepared.rule = Box::new(move |head| {
            rule(head)?;
            conflict_if(head.lineage.replace(to.clone()) != from)?;
            Ok(Effect::NewVersion)
        });
        Prepared { changes_contents: false, ..prepared }
    }

    pub(crate) fn set_tag(&mut self) -> Option<Prepared> {
        let name = self.pick(["a", "b"])?;
        let version = self.pick(&self.earlier[1..])?.model.version;
        let version = (self.rng.u8(0..3) > 0).then_some(version);
        Some(Prepared::new(Action::SetTag(name.to_owned(), version), move |head| {
            match version {
                Some(_) if head.tags.contains_key(name) => return Err(Refusal::AlreadyExists),
                Some(version) => {
                    head.require_retained(version)?;
                    head.tags.insert(name.to_owned(), version);
                }
                None => _ = head.tags.remove(name).ok_or(Refusal::NotFound)?,
            }
            Ok(Effect::NewVersion)
        }))
    }

    pub(crate) fn set_property(&mut self) -> Option<Prepared> {
        let value = self.rng.bool().then(|| self.files.unique().to_string());
        Some(Prepared::new(Action::SetProperty("note".to_owned(), value.clone()), move |head| {
            head.properties =
                value.iter().map(|value| ("note".to_owned(), value.clone())).collect();
            Ok(Effect::NewVersion)
        }))
    }

    pub(crate) fn raise_floors(&mut self) -> Option<Prepared> {
        let read = self.read.model.version.get();
        let version = Version::new(self.rng.u64(0..=read));
        let writer = Version::new(read + self.rng.u64(0..4));
        Some(Prepared::new(Action::RaiseFloors(Floors { version, writer }), move |head| {
            head.floors.version = head.floors.version.max(version);
            head.floors.writer = head.floors.writer.max(writer.min(head.version));
            Ok(Effect::Either)
        }))
    }
}
