//! The functions of `pg_catalog`.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::new_empty_array;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature,
    Volatility,
};
use fragmenta::{Entity, Error, TableName};
use fragmenta_postgres::Type;
use fragmenta_sql::Role;

use self::Body::{Flag, Number, Text, Texts};
use super::CatalogUse;
use super::model::{Model, Relation, quoted};
use super::table::list;
use crate::settings::{self, SERVER_VERSION};

/// One call's arguments.
struct Call<'a> {
    model: &'a Model,
    arguments: Vec<ScalarValue>,
}

/// What a function returns, and how it is computed. `None` is NULL.
#[derive(Clone, Copy)]
enum Body {
    Text(fn(&Call<'_>) -> Option<String>),
    Texts(fn(&Call<'_>) -> Vec<String>),
    Number(fn(&Call<'_>) -> Option<i64>),
    Flag(fn(&Call<'_>) -> Option<bool>),
}

/// The functions that need no description of the tables.
const ON_CONNECTION: &[(&str, Body)] = &[
    (
        "version",
        Text(|_| {
            Some(format!("PostgreSQL {SERVER_VERSION} (Fragmenta {})", env!("CARGO_PKG_VERSION")))
        }),
    ),
    ("current_database", Text(|_| Some("fragmenta".to_owned()))),
    ("current_catalog", Text(|_| Some("fragmenta".to_owned()))),
    ("current_schema", Text(|call| Some(call.model.current_namespace().to_owned()))),
    (
        "current_schemas",
        Texts(|call| {
            let implicit = (call.number(0) == Some(1)).then_some(super::NAMESPACE);
            implicit
                .into_iter()
                .chain([call.model.current_namespace()])
                .map(str::to_owned)
                .collect()
        }),
    ),
    ("current_user", Text(|call| Some(call.model.context.user.clone()))),
    ("session_user", Text(|call| Some(call.model.context.user.clone()))),
    (
        "current_setting",
        Text(|call| {
            Some(call.model.context.settings.get(settings::known(call.text(0)?)?).to_owned())
        }),
    ),
    ("pg_backend_pid", Number(|call| Some(call.model.context.process.into()))),
    ("pg_is_in_recovery", Flag(|_| Some(false))),
    ("pg_encoding_to_char", Text(|_| Some("UTF8".to_owned()))),
    ("pg_get_userbyid", Text(|call| Some(call.model.context.user.clone()))),
    ("pg_get_expr", Text(|call| call.text(0).map(str::to_owned))),
    ("pg_get_serial_sequence", Text(|_| None)),
    ("pg_get_partkeydef", Text(|_| None)),
    ("pg_type_is_visible", Flag(|_| Some(true))),
    ("pg_collation_is_visible", Flag(|_| Some(true))),
    ("has_schema_privilege", Flag(|_| Some(true))),
    ("has_database_privilege", Flag(|_| Some(true))),
    // An admin is a superuser, and so a member of every role.
    ("pg_has_role", Flag(|call| Some(call.model.context.users.first()?.1 == Role::Admin))),
    ("pg_partition_ancestors", Number(|_| None)),
    ("pg_tablespace_location", Text(|_| Some(String::new()))),
    ("pg_size_pretty", Text(|call| call.number(0).map(pretty_size))),
    ("shobj_description", Text(|_| None)),
    ("quote_ident", Text(|call| call.text(0).map(quoted))),
    ("format_type", Text(|call| Some(call.kind()?.sql_name(call.number(1).unwrap_or(-1))))),
    ("to_regtype", Number(|call| Some(call.kind()?.oid().into()))),
];

const ON_SIZES: &[(&str, Body)] = &[
    ("pg_table_size", Number(|call| call.model.size_of(call.relation()?)?.try_into().ok())),
    (
        "pg_database_size",
        Number(|call| {
            let sizes =
                call.model.context.usage.iter().map(|files| files.bytes + files.external_bytes);
            sizes.sum::<u64>().try_into().ok()
        }),
    ),
];

const ON_TABLES: &[(&str, Body)] = &[
    ("obj_description", Text(|call| call.relation()?.comment.clone())),
    (
        "col_description",
        Text(|call| {
            let position = usize::try_from(call.number(1)?).ok()?.checked_sub(1)?;
            call.relation()?.attributes.get(position)?.comment.clone()
        }),
    ),
    ("to_regclass", Number(|call| call.relation().map(|relation| relation.oid).or(call.number(0)))),
    (REGCLASS, Number(|call| call.relation().map(|relation| relation.oid).or(call.number(0)))),
    (
        "to_regnamespace",
        Number(|call| call.number(0).or_else(|| call.model.namespace_oid(call.text(0)?))),
    ),
    (
        "pg_relation_name",
        Text(|call| {
            let relation = call.relation()?;
            Some(if relation.namespace == call.model.current_namespace() {
                quoted(&relation.name)
            } else {
                relation.full_name()
            })
        }),
    ),
    (
        "pg_table_is_visible",
        Flag(|call| Some(call.relation()?.namespace == call.model.current_namespace())),
    ),
    ("pg_get_viewdef", Text(|call| call.relation()?.query.clone())),
    (
        "pg_get_indexdef",
        Text(|call| match call.number(1).unwrap_or(0) {
            ..=0 => call.model.index_definition(call.relation()?),
            key => Some(call.relation()?.index.as_ref()?.keys.get(key as usize - 1)?.0.clone()),
        }),
    ),
    (
        "pg_get_constraintdef",
        Text(|call| {
            let mut all = call.model.relations.iter().flat_map(|table| &table.constraints);
            all.find(|constraint| Some(constraint.oid) == call.number(0))
                .map(|constraint| constraint.definition.clone())
        }),
    ),
];

/// What a cast to `regclass` becomes. Unlike `to_regclass`, it fails on a name that is not a relation's.
pub(super) const REGCLASS: &str = "pg_relation_oid";

/// Returns what a call of the function `name` needs.
pub(super) fn catalog_use(name: &str) -> CatalogUse {
    [
        (ON_CONNECTION, CatalogUse::Functions),
        (ON_TABLES, CatalogUse::Tables),
        (ON_SIZES, CatalogUse::Sizes),
    ]
    .into_iter()
    .find(|(functions, _)| functions.iter().any(|(known, _)| *known == name))
    .map_or(CatalogUse::Nothing, |(_, level)| level)
}

/// Formats a size as PostgreSQL does: in the smallest unit in which it is under 10,240.
fn pretty_size(bytes: i64) -> String {
    let units = ["bytes", "kB", "MB", "GB", "TB", "PB"];
    let scaled = |power: usize| (bytes as f64 / 1024_f64.powi(power as i32)).round();
    let power = (0..5).find(|power| scaled(*power).abs() < 10_240.0).unwrap_or(5);
    format!("{} {}", scaled(power), units[power])
}

pub(super) fn all(model: &Arc<Model>) -> Vec<ScalarUDF> {
    let signature = Signature::one_of(
        vec![TypeSignature::Nullary, TypeSignature::VariadicAny],
        Volatility::Stable,
    );
    let function = |(name, body): &(&'static str, Body)| Function {
        name,
        body: *body,
        model: model.clone(),
        signature: signature.clone(),
    };
    ON_CONNECTION
        .iter()
        .chain(ON_TABLES)
        .chain(ON_SIZES)
        .map(function)
        .map(ScalarUDF::from)
        .collect()
}

impl Call<'_> {
    fn text(&self, position: usize) -> Option<&str> {
        self.arguments.get(position)?.try_as_str()?
    }

    /// Clients also write oids as strings.
    fn number(&self, position: usize) -> Option<i64> {
        self.arguments.get(position)?.cast_to(&DataType::Int64).ok()?.try_into().ok()
    }

    /// Returns the relation that the first argument is the oid or the name of.
    fn relation(&self) -> Option<&Relation> {
        if let Some(oid) = self.number(0) {
            return self.model.relation(oid);
        }
        let name = datafusion::common::TableReference::from(self.text(0)?);
        let name =
            TableName::new(name.schema().unwrap_or(self.model.current_namespace()), name.table());
        self.model
            .relations
            .iter()
            .find(|other| name.is_alike(&TableName::new(&other.namespace, &other.name)))
    }

    /// Returns the type that the first argument is the oid or the name of.
    fn kind(&self) -> Option<Type> {
        let is_named = |kind: &Type| {
            [kind.name(), kind.sql_name(-1)].iter().any(|name| Some(name.as_str()) == self.text(0))
        };
        Type::all().find(|kind| Some(kind.oid().into()) == self.number(0) || is_named(kind))
    }
}

struct Function {
    name: &'static str,
    body: Body,
    model: Arc<Model>,
    signature: Signature,
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && Arc::ptr_eq(&self.model, &other.model)
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl Function {
    fn call(&self, call: &Call<'_>) -> Result<ScalarValue> {
        let value = match self.body {
            Text(body) => ScalarValue::Utf8(body(call)),
            Texts(body) => list(body(call), &DataType::Utf8),
            Number(body) => ScalarValue::Int64(body(call)),
            Flag(body) => ScalarValue::Boolean(body(call)),
        };
        let error = match (self.name, call.text(0).filter(|_| value.is_null())) {
            // No row refers to a table of the catalog, so any oid will do for one.
            (REGCLASS, Some(name)) if name.starts_with("pg_") => {
                return Ok(ScalarValue::Int64(Some(1)));
            }
            (REGCLASS, Some(name)) => Error::missing(Entity::Table, name),
            // The second argument is `missing_ok`.
            ("current_setting", Some(name)) if call.number(1) != Some(1) => {
                Error::invalid(format!("current_setting does not know '{name}'; try SHOW {name}"))
            }
            _ => return Ok(value),
        };
        Err(DataFusionError::External(Box::new(error)))
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(match self.body {
            Text(_) => DataType::Utf8,
            Texts(_) => DataType::new_list(DataType::Utf8, true),
            Number(_) => DataType::Int64,
            Flag(_) => DataType::Boolean,
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arrays = ColumnarValue::values_to_arrays(&call.args)?;
        let value = |row: usize| {
            let arguments = arrays
                .iter()
                .map(|values| ScalarValue::try_from_array(values, row))
                .collect::<Result<_>>()?;
            self.call(&Call { model: &self.model, arguments })
        };
        Ok(match call.number_rows {
            _ if call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_))) => {
                value(0)?.into()
            }
            0 => new_empty_array(call.return_type()).into(),
            rows => ScalarValue::iter_to_array((0..rows).map(value).collect::<Result<Vec<_>>>()?)?
                .into(),
        })
    }
}
