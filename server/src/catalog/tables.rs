//! The tables of `pg_catalog`.

use datafusion::arrow::datatypes::DataType;
use fragmenta_postgres::{Scalar, Type};
use fragmenta_sql::Role;

use super::model::{Attribute, CATALOG_OID, Model, Relation};
use super::standard;
use super::table::{Row, Table, list, row};

/// The tables of features that the server lacks. A query that needs a row of one has no rows, whatever it selects.
const EMPTY: &str = "pg_aggregate pg_auth_members pg_cast pg_collation pg_depend pg_description pg_enum pg_event_trigger \
    pg_extension pg_foreign_server pg_foreign_table pg_inherits pg_language pg_opclass pg_partitioned_table pg_policy \
    pg_proc pg_publication pg_publication_namespace pg_publication_rel pg_range pg_rewrite pg_sequence pg_shdescription \
    pg_statistic_ext pg_subscription pg_trigger";

pub(super) fn is_empty(name: &str) -> bool {
    EMPTY.split_whitespace().any(|empty| empty == name)
}

pub(super) fn find(name: &str) -> Option<&'static Table> {
    TABLES.iter().chain(standard::TABLES).find(|table| table.name == name)
}

/// A table that is empty, with the columns that clients read in outer joins.
const fn empty(name: &'static str, columns: &'static str) -> Table {
    Table { name, columns, rows: |_| Vec::new() }
}

const TABLES: &[Table] = &[
    Table {
        name: "pg_namespace",
        columns: "oid:oid nspname nspowner:oid=10 nspacl:texts",
        rows: |model| {
            model.namespaces.iter().map(|(oid, name)| row![oid: *oid, nspname: &**name]).collect()
        },
    },
    Table {
        name: "pg_class",
        columns: "oid:oid relname relnamespace:oid reltype:oid=0 reloftype:oid=0 relowner:oid=10 relam:oid=0 \
            reltablespace:oid=0 relpages:int=0 reltuples:real reltoastrelid:oid=0 relhasindex:bool relisshared:bool=false \
            relpersistence=p relkind relnatts:short relchecks:short relhasrules:bool=false relhastriggers:bool=false \
            relhassubclass:bool=false relrowsecurity:bool=false relforcerowsecurity:bool=false relispopulated:bool=true \
            relreplident=d relispartition:bool=false relacl:texts reloptions:texts relpartbound",
        rows: |model| model.relations.iter().map(|relation| class(model, relation)).collect(),
    },
    Table {
        name: "pg_attribute",
        columns: "attrelid:oid attname atttypid:oid attstattarget:int=-1 attlen:short attnum:short attndims:int \
            atttypmod:int attstorage=x attcompression= attnotnull:bool atthasdef:bool attidentity attgenerated \
            attisdropped:bool=false attislocal:bool=true attinhcount:int=0 attcollation:oid=0 attacl:texts attoptions:texts",
        rows: |model| {
            each_column(model, |table, number, column| Some(attribute(table, number, column)))
        },
    },
    Table {
        name: "pg_attrdef",
        columns: "oid:oid=0 adrelid:oid adnum:short adbin",
        rows: |model| {
            each_column(model, |table, number, column| {
                Some(row![adrelid: table.oid, adnum: number, adbin: column.expression.as_deref()?])
            })
        },
    },
    Table {
        name: "pg_type",
        columns: "oid:oid typname typnamespace:oid typowner:oid=10 typlen:short typtype=b typcategory typdelim=, \
            typrelid:oid=0 typelem:oid typarray:oid typinput typnotnull:bool=false typbasetype:oid=0 typtypmod:int=-1 \
            typndims:int=0 typcollation:oid=0 typstorage=x typdefault",
        rows: |_| Type::all().map(type_row).collect(),
    },
    Table {
        name: "pg_index",
        columns: "indexrelid:oid indrelid:oid indnatts:short indnkeyatts:short indisunique:bool \
            indnullsnotdistinct:bool=false indisprimary:bool indisexclusion:bool=false indimmediate:bool=true \
            indisclustered:bool=false indisvalid:bool=true indisready:bool=true indislive:bool=true \
            indisreplident:bool=false indkey:shorts indcollation:oids indclass:oids indoption indexprs indpred",
        rows: |model| model.relations.iter().filter_map(index).collect(),
    },
    Table {
        name: "pg_constraint",
        columns: "oid:oid conname connamespace:oid contype condeferrable:bool=false condeferred:bool=false \
            convalidated:bool conrelid:oid contypid:oid=0 conindid:oid conparentid:oid=0 confrelid:oid=0 confupdtype=a \
            confdeltype=a confmatchtype=s conislocal:bool=true coninhcount:int=0 connoinherit:bool=false \
            conkey:shorts confkey:shorts",
        rows: |model| model.relations.iter().flat_map(|table| constraints(model, table)).collect(),
    },
    Table {
        name: "pg_am",
        columns: "oid:oid amname amtype=i",
        rows: |model| {
            model.methods.iter().map(|(oid, name)| row![oid: *oid, amname: &**name]).collect()
        },
    },
    Table {
        name: "pg_database",
        columns: "oid:oid=1 datname=fragmenta datdba:oid=10 encoding:int=6 datlocprovider=c datistemplate:bool=false \
            datallowconn:bool=true datcollate=C datctype=C daticulocale dattablespace:oid=1663 datacl:texts",
        rows: |_| vec![Row::new()],
    },
    Table {
        name: "pg_tablespace",
        columns: "oid:oid=1663 spcname=pg_default spcowner:oid=10",
        rows: |_| vec![Row::new()],
    },
    Table {
        name: "pg_roles",
        columns: "oid:oid rolname rolsuper:bool rolinherit:bool=true rolcreaterole:bool=false rolcreatedb:bool=false \
            rolcanlogin:bool=true rolreplication:bool=false rolconnlimit:int=-1 rolvaliduntil rolbypassrls:bool=false",
        rows: |model| {
            let user = |(oid, (name, role)): (i64, &(String, Role))| row![oid: oid, rolname: &**name, rolsuper: *role == Role::Admin];
            (10..).zip(&model.context.users).map(user).collect()
        },
    },
    Table {
        name: "pg_settings",
        columns: "name setting",
        rows: |model| {
            model
                .context
                .settings
                .all()
                .map(|(name, value)| row![name: name, setting: value])
                .collect()
        },
    },
    Table {
        name: "pg_tables",
        columns: "schemaname tablename tableowner",
        rows: |model| listing(model, "r", "tablename"),
    },
    Table {
        name: "pg_views",
        columns: "schemaname viewname definition",
        rows: |model| listing(model, "v", "viewname"),
    },
    Table {
        name: "pg_matviews",
        columns: "schemaname matviewname definition",
        rows: |model| listing(model, "m", "matviewname"),
    },
    Table {
        name: "pg_indexes",
        columns: "schemaname tablename indexname indexdef",
        rows: |model| {
            let listed = |index: &Relation| {
                let (table, definition) =
                    (model.relation(index.index.as_ref()?.table)?, model.index_definition(index)?);
                Some(
                    row![schemaname: &*index.namespace, tablename: &*table.name, indexname: &*index.name, indexdef: definition],
                )
            };
            model.relations.iter().filter_map(listed).collect()
        },
    },
    empty("pg_collation", "oid:oid collname collnamespace:oid"),
    empty(
        "pg_depend",
        "classid:oid objid:oid objsubid:int refclassid:oid refobjid:oid refobjsubid:int deptype",
    ),
    empty("pg_description", "objoid:oid classoid:oid objsubid:int description"),
    empty("pg_enum", "oid:oid enumtypid:oid enumsortorder:real enumlabel"),
    empty("pg_inherits", "inhrelid:oid inhparent:oid inhseqno:int"),
    empty("pg_opclass", "oid:oid opcname opcnamespace:oid opcdefault:bool"),
    empty("pg_partitioned_table", "partrelid:oid partstrat"),
    empty("pg_proc", "oid:oid proname pronamespace:oid prokind"),
    empty("pg_range", "rngtypid:oid rngsubtype:oid rngmultitypid:oid"),
    empty(
        "pg_sequence",
        "seqrelid:oid seqstart:oid seqincrement:oid seqmax:oid seqmin:oid seqcache:oid seqcycle:bool",
    ),
];

/// Returns the row that `describe` gives for each column of each relation. It also receives the column's number.
pub(super) fn each_column(
    model: &Model,
    describe: fn(&Relation, i16, &Attribute) -> Option<Row>,
) -> Vec<Row> {
    let of_table = |table| {
        Relation::columns(table).filter_map(move |(number, column)| describe(table, number, column))
    };
    model.relations.iter().flat_map(of_table).collect()
}

/// Returns a row for each relation of one `kind`, with its name in `name_column`.
fn listing(model: &Model, kind: &str, name_column: &'static str) -> Vec<Row> {
    let describe = |relation: &Relation| {
        let mut row = row![
            schemaname: &*relation.namespace,
            tableowner: &*model.context.user,
            definition: relation.query.as_deref(),
        ];
        row.push((name_column, relation.name.as_str().into()));
        row
    };
    model.relations.iter().filter(|relation| relation.kind == kind).map(describe).collect()
}

fn class(model: &Model, relation: &Relation) -> Row {
    let is_on_it =
        |other: &Relation| other.index.as_ref().is_some_and(|index| index.table == relation.oid);
    let method = model
        .methods
        .iter()
        .find(|(_, name)| relation.index.as_ref().is_some_and(|index| index.method == *name));
    row![
        oid: relation.oid,
        relname: &*relation.name,
        relnamespace: model.namespace_oid(&relation.namespace),
        relam: method.map_or(0, |(oid, _)| *oid),
        reltuples: relation.rows as f32,
        relhasindex: model.relations.iter().any(is_on_it),
        relkind: relation.kind,
        relnatts: relation.attributes.len() as i64,
        relchecks: relation.constraints.iter().filter(|constraint| constraint.kind == "c").count() as i64,
    ]
}

fn attribute(table: &Relation, number: i16, column: &Attribute) -> Row {
    row![
        attrelid: table.oid,
        attname: &*column.name,
        atttypid: column.kind.oid(),
        attlen: column.kind.size(),
        attnum: number,
        attndims: i32::from(column.kind.is_array),
        atttypmod: column.modifier,
        attnotnull: !column.is_nullable,
        atthasdef: column.expression.is_some(),
        attidentity: column.identity,
        attgenerated: if column.is_computed { "s" } else { "" },
    ]
}

fn type_row(kind: Type) -> Row {
    let category = match kind.scalar {
        _ if kind.is_array => "A",
        Scalar::Bool => "B",
        Scalar::Int2
        | Scalar::Int4
        | Scalar::Int8
        | Scalar::Float4
        | Scalar::Float8
        | Scalar::Numeric => "N",
        Scalar::Text | Scalar::Varchar => "S",
        Scalar::Date | Scalar::Time | Scalar::Timestamp | Scalar::TimestampTz => "D",
        Scalar::Interval => "T",
        Scalar::Bytea | Scalar::Uuid | Scalar::Json => "U",
    };
    let other = Type { is_array: !kind.is_array, ..kind }.oid();
    row![
        oid: kind.oid(),
        typname: kind.name(),
        typnamespace: CATALOG_OID,
        typlen: kind.size(),
        typcategory: category,
        typelem: if kind.is_array { other } else { 0 },
        typarray: if kind.is_array { 0 } else { other },
        typinput: if kind.is_array { "array_in".to_owned() } else { format!("{}in", kind.name()) },
    ]
}

fn index(relation: &Relation) -> Option<Row> {
    let index = relation.index.as_ref()?;
    let zeros = || list(index.keys.iter().map(|_| 0_i64), &DataType::Int64);
    let expressions = Vec::from_iter(
        index.keys.iter().filter(|(_, number)| *number == 0).map(|(text, _)| text.as_str()),
    );
    Some(row![
        indexrelid: relation.oid,
        indrelid: index.table,
        indnatts: index.keys.len() as i64,
        indnkeyatts: index.keys.len() as i64,
        indisunique: index.is_unique,
        indisprimary: index.is_primary,
        indkey: list(index.keys.iter().map(|(_, number)| *number), &DataType::Int16),
        indcollation: zeros(),
        indclass: zeros(),
        indoption: vec!["0"; index.keys.len()].join(" "),
        indexprs: Some(expressions.join(", ")).filter(|text| !text.is_empty()).as_deref(),
    ])
}

fn constraints(model: &Model, table: &Relation) -> Vec<Row> {
    Vec::from_iter(table.constraints.iter().map(|constraint| {
        row![
            oid: constraint.oid,
            conname: &*constraint.name,
            connamespace: model.namespace_oid(&table.namespace),
            contype: constraint.kind,
            convalidated: constraint.is_enforced,
            conrelid: table.oid,
            conindid: constraint.index,
            conkey: list(constraint.columns.iter().copied(), &DataType::Int16),
        ]
    }))
}
