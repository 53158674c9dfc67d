//! Carrying properties, computed columns and indexes over to a materialized view that replaces another.

use arrow::datatypes::SchemaRef;
use fragmenta_commit::{Action, CatalogAction};

use crate::{Database, IndexPlan, IndexSpec, Operand, Result, Snapshot, Table};

impl Table {
    /// Copies the properties of `old` to this unnamed table, and defines each index of `old` that
    /// still applies, without segments. The same commit runs `publish`.
    pub(super) fn inherit(&self, old: &Snapshot, publish: CatalogAction) -> Result<()> {
        self.inherit_computed_columns(old)?;
        let head = self.state.log.head()?;
        let properties = old.properties().iter();
        let mut actions: Vec<Action> = properties
            .map(|(name, value)| Action::SetProperty(name.clone(), Some(value.clone())))
            .collect();
        for index in old.reader.indexes() {
            let definition = &index.index.definition;
            let keys =
                index.keys.iter().map(|key| retyped(key, &self.database, head.schema().arrow()));
            let Some(keys) = keys.collect::<Option<Vec<Operand>>>() else { continue };
            let spec = definition.options.iter().fold(
                IndexSpec::new(&definition.method, keys).with("train", false),
                |spec, (name, value)| spec.with(name, value),
            );
            // Planning fails if a key no longer exists, or has a type that the method does not
            // accept.
            if let Ok(plan) =
                IndexPlan::create(self.origin(&head), &head, &definition.name, &spec, 1)
            {
                let definition = plan.definition;
                actions.push(Action::CreateIndex {
                    definition,
                    replace: false,
                    segments: Vec::new(),
                });
            }
        }
        let mut transaction = self.transaction(head.version(), "replace_view", actions);
        transaction.catalog.push(publish);
        self.commit_transaction(&transaction).map(drop)
    }

    /// Adds each computed column of `old` that can be computed from this unnamed table's columns.
    fn inherit_computed_columns(&self, old: &Snapshot) -> Result<()> {
        for field in old.schema().fields() {
            let Some(computation) = old.computation(field.name())? else { continue };
            let head = self.pin(self.state.log.head()?);
            if let Ok(actions) = self.computed_field_actions(&head, field, &computation) {
                self.commit_transaction(&self.transaction(head.version(), "add_columns", actions))?;
            }
        }
        Ok(())
    }
}

/// Recompiles a formula `key` against `schema`, and updates its result type. Returns `None` if the
/// formula does not compile. Other keys are returned unchanged.
fn retyped(key: &Operand, database: &Database, schema: &SchemaRef) -> Option<Operand> {
    let Operand::Computed(formula, _) = key else { return Some(key.clone()) };
    let mut formula = formula.clone();
    let expression = database.recompile(&mut formula, schema).ok()?;
    Some(Operand::Computed(formula, expression))
}
