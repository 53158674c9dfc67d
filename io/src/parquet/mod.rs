//! Reads and writes the Parquet files of other tools. This adds the logical types, and the conventions of Spark,
//! pandas and GeoParquet, that the `parquet` crate does not handle.

mod geo;
mod int96;
mod interval;
mod pandas;
mod read;
mod spark;
mod write;

use std::sync::Arc;

use parquet::basic::Type as PhysicalType;
use parquet::errors::ParquetError;
use parquet::schema::types::{PrimitiveTypeBuilder, SchemaDescriptor, Type, TypePtr};

pub(crate) use self::geo::check_same_geometry;
pub(crate) use self::read::ParquetFile;
pub use self::write::ParquetOptions;
pub(crate) use self::write::ParquetWriter;

/// The size in bytes of an `INT96` and of an `INTERVAL`.
const RAW_BYTES: i32 = 12;

/// Takes a leaf's position and type. Returns its new type, or `None` to keep the type.
type Retype<'a> = dyn FnMut(usize, &Type) -> Option<Result<Type, ParquetError>> + 'a;

/// Returns `schema` with `retype` applied to each leaf.
fn with_leaves(
    schema: &SchemaDescriptor,
    retype: &mut Retype<'_>,
) -> Result<SchemaDescriptor, ParquetError> {
    fn rebuild(
        node: &TypePtr,
        next: &mut usize,
        retype: &mut Retype<'_>,
    ) -> Result<TypePtr, ParquetError> {
        let Type::GroupType { basic_info, fields } = &**node else {
            *next += 1;
            return retype(*next - 1, node).map_or(Ok(node.clone()), |leaf| leaf.map(Arc::new));
        };
        let fields = fields.iter().map(|field| rebuild(field, next, retype));
        let fields = fields.collect::<Result<_, _>>()?;
        Ok(Arc::new(Type::GroupType { basic_info: basic_info.clone(), fields }))
    }
    rebuild(&schema.root_schema_ptr(), &mut 0, retype).map(SchemaDescriptor::new)
}

/// Returns a builder for a replacement of `leaf`, with the same name, repetition and id, and no logical type.
fn in_place_of(leaf: &Type, physical: PhysicalType) -> PrimitiveTypeBuilder<'_> {
    let info = leaf.get_basic_info();
    Type::primitive_type_builder(leaf.name(), physical)
        .with_repetition(info.repetition())
        .with_id(info.has_id().then(|| info.id()))
}
