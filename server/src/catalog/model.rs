//! Describes a database's tables, views and indexes in PostgreSQL's terms.

use std::collections::{BTreeSet, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use fragmenta::{
    ColumnDefault, Computation, Error, Purpose, Result, Rule, Snapshot, TableName, Usage,
};
use fragmenta_format::Object;
use fragmenta_postgres::{Column, Scalar, Type};
use fragmenta_sql::{BlockingSession, Parameters, Role, Script, view_query};

use crate::settings::{SEARCH_PATH, Settings};

/// PostgreSQL's own objects have lower oids.
const FIRST_OID: i64 = 16_384;
pub(super) const CATALOG_OID: i64 = 11;

/// What the catalog shows about the connection and the server.
pub(crate) struct Context {
    pub(crate) user: String,
    pub(crate) process: i32,
    pub(crate) settings: Settings,
    /// The users that the client may see. The first is `user`.
    pub(crate) users: Vec<(String, Role)>,
    /// The sizes of the database's files, if the statement needs them.
    pub(crate) usage: Vec<Usage>,
}

pub(super) struct Model {
    pub(super) context: Context,
    pub(super) namespaces: Vec<(i64, String)>,
    pub(super) relations: Vec<Relation>,
    /// The index methods that are in use.
    pub(super) methods: Vec<(i64, String)>,
    used_oids: HashSet<i64>,
}

/// A table, a view or an index.
#[derive(Default)]
pub(super) struct Relation {
    pub(super) oid: i64,
    pub(super) namespace: String,
    pub(super) name: String,
    /// `r` for a table, `v` for a view, `m` for a materialized view, and `i` for an index.
    pub(super) kind: &'static str,
    pub(super) attributes: Vec<Attribute>,
    pub(super) rows: u64,
    pub(super) comment: Option<String>,
    /// A view's query.
    pub(super) query: Option<String>,
    pub(super) constraints: Vec<Constraint>,
    pub(super) index: Option<Index>,
}

pub(super) struct Attribute {
    pub(super) name: String,
    pub(super) kind: Type,
    pub(super) modifier: i64,
    pub(super) is_nullable: bool,
    /// The default, or the formula of a computed column.
    pub(super) expression: Option<String>,
    pub(super) is_computed: bool,
    /// `a` for `GENERATED ALWAYS AS IDENTITY`, `d` for `BY DEFAULT`, and otherwise empty.
    pub(super) identity: &'static str,
    pub(super) comment: Option<String>,
}

pub(super) struct Index {
    pub(super) table: i64,
    pub(super) method: String,
    /// Each key's text, and its column's number, which is 0 for an expression.
    pub(super) keys: Vec<(String, i16)>,
    pub(super) is_unique: bool,
    pub(super) is_primary: bool,
}

pub(super) struct Constraint {
    pub(super) oid: i64,
    pub(super) name: String,
    /// `p`, `u`, `c` or `f`, for a primary key, a unique key, a check and a foreign key.
    pub(super) kind: &'static str,
    pub(super) columns: Vec<i16>,
    pub(super) definition: String,
    pub(super) index: i64,
    pub(super) is_enforced: bool,
}

/// Returns `name` as SQL must spell it.
pub(super) fn quoted(name: &str) -> String {
    let is_plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    match is_plain && name.starts_with(|first: char| !first.is_numeric()) {
        true => name.to_owned(),
        false => format!("\"{}\"", name.replace('"', "\"\"")),
    }
}

impl Relation {
    /// Returns the number of the column `name`, from 1, or 0 if there is none.
    fn number_of(&self, name: &str) -> i16 {
        let position = self
            .attributes
            .iter()
            .position(|column| column.name == name || quoted(&column.name) == name);
        position.map_or(0, |position| position as i16 + 1)
    }

    /// Returns each column with its number.
    pub(super) fn columns(&self) -> impl Iterator<Item = (i16, &Attribute)> {
        (1..).zip(&self.attributes)
    }

    pub(super) fn full_name(&self) -> String {
        format!("{}.{}", quoted(&self.namespace), quoted(&self.name))
    }
}

impl From<Column> for Attribute {
    fn from(Column { name, kind, modifier, .. }: Column) -> Self {
        Self {
            name,
            kind,
            modifier: modifier.into(),
            is_nullable: true,
            expression: None,
            is_computed: false,
            identity: "",
            comment: None,
        }
    }
}

impl Model {
    pub(super) fn without_tables(context: Context) -> Self {
        let namespaces = vec![(CATALOG_OID, super::NAMESPACE.to_owned())];
        Self {
            context,
            namespaces,
            relations: Vec::new(),
            methods: Vec::new(),
            used_oids: HashSet::new(),
        }
    }

    /// Reads the database as the next statement of `session` would see it.
    pub(super) fn read(session: &BlockingSession, context: Context) -> Result<Self> {
        let (mut model, database) = (Self::without_tables(context), session.current_database()?);
        let (snapshot, mut namespaces) =
            (database.snapshot_all()?, BTreeSet::from([TableName::DEFAULT_NAMESPACE.to_owned()]));
        for name in database.table_names()? {
            match snapshot.table(&name) {
                // It was created after the snapshot.
                Err(Error::NotFound { .. }) => {}
                table => model.add_table(&table?)?,
            }
        }
        for definition in snapshot.definitions() {
            let query =
                || view_query(&database, definition).unwrap_or_else(|_| definition.query.clone());
            match &definition.object {
                Object::Namespace(name) => _ = namespaces.insert(name.clone()),
                Object::View(name) => {
                    let mut view = model.new_relation(name, "v");
                    // A view that cannot be planned is listed without columns, so that the others can still be seen.
                    (view.attributes, view.query) =
                        (view_columns(session, &view).unwrap_or_default(), Some(query()));
                    model.relations.push(view);
                }
                Object::MaterializedView(name) if let Some(position) = model.position_of(name) => {
                    (model.relations[position].kind, model.relations[position].query) =
                        ("m", Some(query()));
                }
                Object::Arrangement(on, name) if let Some(position) = model.position_of(on) => {
                    model.add_index(position, name, "arrangement", &definition.keys);
                }
                _ => {}
            }
        }
        namespaces.extend(model.relations.iter().map(|relation| relation.namespace.clone()));
        for name in namespaces {
            let oid = model.new_oid(("namespace", &name));
            model.namespaces.push((oid, name));
        }
        Ok(model)
    }

    /// Derives an oid from a name, so that it is the same in each statement.
    fn new_oid(&mut self, name: impl Hash) -> i64 {
        let mut hasher = DefaultHasher::new();
        name.hash(&mut hasher);
        let first = FIRST_OID + (hasher.finish() % (1 << 30)) as i64;
        (first..).find(|oid| self.used_oids.insert(*oid)).unwrap_or(first)
    }

    fn new_relation(&mut self, name: &TableName, kind: &'static str) -> Relation {
        let (namespace, name) = (name.namespace().to_owned(), name.table().to_owned());
        Relation {
            oid: self.new_oid((&namespace, &name)),
            namespace,
            name,
            kind,
            ..Relation::default()
        }
    }

    fn position_of(&self, name: &TableName) -> Option<usize> {
        let is_it = |other: &Relation| {
            other.kind != "i" && name.is_alike(&TableName::new(&other.namespace, &other.name))
        };
        self.relations.iter().position(is_it)
    }

    fn add_table(&mut self, table: &Snapshot) -> Result<()> {
        let mut relation = self.new_relation(table.table().name(), "r");
        relation.rows = table.estimated_rows();
        relation.comment = table.properties().get("comment").cloned();
        for field in table.schema().fields() {
            let mut column =
                Attribute { is_nullable: field.is_nullable(), ..Column::of(field).into() };
            column.comment = field.metadata().get("comment").cloned();
            if let Some(length) = table.max_length(field.name())? {
                (column.kind, column.modifier) = (Scalar::Varchar.into(), i64::from(length) + 4);
            }
            match (table.computation(field.name())?, table.column_default(field.name())?) {
                (Some(Computation::Formula(formula)), _) => {
                    column.expression = Some(formula.spelled(quoted))
                }
                (Some(Computation::Call { function, inputs, .. }), _) => {
                    column.expression = Some(format!("{function}({})", inputs.join(", ")))
                }
                (_, Some(ColumnDefault::Expression(text))) => {
                    column.expression = Some(text.clone())
                }
                (_, Some(ColumnDefault::Identity(identity))) => {
                    column.identity = if identity.is_always { "a" } else { "d" }
                }
                _ => {}
            }
            column.is_computed = table.computation(field.name())?.is_some();
            relation.attributes.push(column);
        }
        let position = self.relations.len();
        self.relations.push(relation);
        let constraints = table.constraints()?;
        for index in table
            .indexes()
            .iter()
            .filter(|index| constraints.iter().all(|key| key.name != index.name))
        {
            self.add_index(position, &index.name, &index.method, &index.keys);
        }
        constraints.into_iter().for_each(|constraint| self.add_constraint(position, constraint));
        Ok(())
    }

    fn add_constraint(&mut self, table: usize, constraint: fragmenta::Constraint) {
        let listed =
            |names: &[String]| Vec::from_iter(names.iter().map(|name| quoted(name))).join(", ");
        let (kind, columns, definition) = match &constraint.rule {
            Rule::PrimaryKey(columns) => {
                ("p", columns, format!("PRIMARY KEY ({})", listed(columns)))
            }
            Rule::Unique(columns) => ("u", columns, format!("UNIQUE ({})", listed(columns))),
            Rule::Check(formula) => {
                ("c", &formula.columns, format!("CHECK ({})", formula.spelled(quoted)))
            }
            Rule::ForeignKey(columns, target) => {
                ("f", columns, format!("FOREIGN KEY ({}) REFERENCES {target}", listed(columns)))
            }
            Rule::UniqueIndex(keys) => {
                let keys = Vec::from_iter(keys.iter().map(ToString::to_string));
                self.add_index(table, &constraint.name, "btree", &keys).1.is_unique = true;
                return;
            }
            _ => return,
        };
        let mut index = 0;
        if matches!(kind, "p" | "u") {
            let (oid, added) = self.add_index(table, &constraint.name, "btree", columns);
            (index, added.is_unique, added.is_primary) = (oid, true, kind == "p");
        }
        let oid = self.new_oid(("constraint", self.relations[table].oid, &constraint.name));
        let columns = columns.iter().map(|name| self.relations[table].number_of(name)).collect();
        let (name, is_enforced) = (constraint.name, constraint.is_enforced);
        self.relations[table].constraints.push(Constraint {
            oid,
            name,
            kind,
            columns,
            definition,
            index,
            is_enforced,
        });
    }

    /// Adds an index of the relation at the position `table`, and returns it with its oid.
    fn add_index(
        &mut self,
        table: usize,
        name: &str,
        method: &str,
        keys: &[String],
    ) -> (i64, &mut Index) {
        if self.methods.iter().all(|(_, known)| known != method) {
            let oid = self.new_oid(("method", method));
            self.methods.push((oid, method.to_owned()));
        }
        let oid = self.new_oid(("index", self.relations[table].oid, name));
        let table = &self.relations[table];
        let key = |text: &String| match table.number_of(text) {
            0 => (text.clone(), 0),
            number => (quoted(&table.attributes[number as usize - 1].name), number),
        };
        let keys = Vec::from_iter(keys.iter().map(key));
        let column =
            |(_, number): &(String, i16)| table.attributes.get(usize::try_from(number - 1).ok()?);
        let plain = |column: &Attribute| Attribute {
            is_nullable: true,
            expression: None,
            is_computed: false,
            identity: "",
            comment: None,
            name: column.name.clone(),
            ..*column
        };
        // The type of an expression is not known.
        let attributes =
            Option::from_iter(keys.iter().map(|key| column(key).map(plain))).unwrap_or_default();
        let index = Index {
            table: table.oid,
            method: method.to_owned(),
            keys,
            is_unique: false,
            is_primary: false,
        };
        let relation = Relation {
            oid,
            namespace: table.namespace.clone(),
            name: name.to_owned(),
            kind: "i",
            attributes,
            ..Relation::default()
        };
        (oid, self.relations.push_mut(relation).index.insert(index))
    }

    pub(super) fn relation(&self, oid: i64) -> Option<&Relation> {
        self.relations.iter().find(|relation| relation.oid == oid)
    }

    pub(super) fn namespace_oid(&self, name: &str) -> Option<i64> {
        self.namespaces.iter().find(|(_, other)| other == name).map(|(oid, _)| *oid)
    }

    pub(super) fn current_namespace(&self) -> &str {
        self.context.settings.get(SEARCH_PATH)
    }

    /// Returns the size of an index, or of the latest version of a table without its indexes.
    pub(super) fn size_of(&self, relation: &Relation) -> Option<u64> {
        let (table, purpose) = match &relation.index {
            Some(index) => (self.relation(index.table)?, Purpose::Index(relation.name.clone())),
            None => (relation, Purpose::LiveData),
        };
        let name = Some(TableName::new(&table.namespace, &table.name));
        let files = self
            .context
            .usage
            .iter()
            .filter(|files| files.table == name && files.purpose == purpose);
        Some(files.map(|files| files.bytes + files.external_bytes).sum())
    }

    /// Returns the statement that would create an index.
    pub(super) fn index_definition(&self, relation: &Relation) -> Option<String> {
        let index = relation.index.as_ref()?;
        let keys = Vec::from_iter(index.keys.iter().map(|(text, _)| text.as_str())).join(", ");
        let (unique, table) =
            (if index.is_unique { "UNIQUE " } else { "" }, self.relation(index.table)?.full_name());
        Some(format!(
            "CREATE {unique}INDEX {} ON {table} USING {} ({keys})",
            quoted(&relation.name),
            index.method
        ))
    }
}

fn view_columns(session: &BlockingSession, view: &Relation) -> Option<Vec<Attribute>> {
    let query = Script::new(&format!("SELECT * FROM {}", view.full_name())).next()?.ok()?;
    let schema = session.fork().columns_of(&query, &Parameters::default()).ok()??;
    Some(Column::all_of(&schema).into_iter().map(Attribute::from).collect())
}
