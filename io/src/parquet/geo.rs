//! Translates the description of geometry columns between files and tables.
//!
//! A file describes them in GeoParquet's `geo` metadata, or with Parquet's `GEOMETRY` and `GEOGRAPHY` logical types.
//! A table describes them with GeoArrow's extension types.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Metadata, Schema};
use fragmenta::{Error, Result};
use parquet::basic::{EdgeInterpolationAlgorithm as Edges, LogicalType};
use serde_json::{Value, json};

use crate::columns::{EXTENSION, EXTENSION_METADATA, children};

/// GeoParquet's key in a footer.
pub(super) const KEY: &str = "geo";

/// The metadata key that marks a column as imported with a geospatial logical type, so that an export restores it.
const HAD_LOGICAL_TYPE: &str = "PARQUET:geospatial";
const NATIVE: [&str; 6] =
    ["point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon"];

/// The coordinate system of a file that names none: longitude and latitude.
const DEFAULT_CRS: &str = "OGC:CRS84";

const EDGES: [(&str, Edges); 5] = [
    ("spherical", Edges::SPHERICAL),
    ("vincenty", Edges::VINCENTY),
    ("thomas", Edges::THOMAS),
    ("andoyer", Edges::ANDOYER),
    ("karney", Edges::KARNEY),
];

/// Returns the GeoArrow layout name and the extension metadata of `field`, if it is a geometry column.
fn geometry_of(field: &Field) -> Option<(&str, Value)> {
    let layout = field.extension_type_name()?.strip_prefix("geoarrow.")?;
    let details = field.extension_type_metadata().and_then(|json| serde_json::from_str(json).ok());
    Some((layout, details.unwrap_or_default()))
}

fn tag(field: &mut Field, layout: &str, mut details: Value) {
    if let Some(details) = details.as_object_mut() {
        details.retain(|_, value| !value.is_null());
    }
    field.metadata_mut().insert(EXTENSION, format!("geoarrow.{layout}"));
    field.metadata_mut().insert(EXTENSION_METADATA, details.to_string());
}

/// Marks a leaf whose logical type is `GEOMETRY` or `GEOGRAPHY`, unless Arrow's schema in the footer has done so.
pub(super) fn tag_leaf(field: &mut Field, logical: &LogicalType, footer: &Metadata) {
    let (crs, edges) = match logical {
        LogicalType::Geometry(geometry) => (&geometry.crs, None),
        LogicalType::Geography(geography) => (&geography.crs, geography.algorithm()),
        _ => return,
    };
    field.metadata_mut().insert(HAD_LOGICAL_TYPE, "");
    if geometry_of(field).is_some() {
        return;
    }
    let crs = crs.as_deref().unwrap_or(DEFAULT_CRS);
    let crs =
        crs.strip_prefix("projjson:").and_then(|key| footer.get(key)).map_or(crs, String::as_str);
    let mut details = match (crs.strip_prefix("srid:"), serde_json::from_str(crs)) {
        (Some("0"), _) => json!({}),
        (Some(srid), _) => json!({"crs": srid, "crs_type": "srid"}),
        (_, Ok(projjson @ Value::Object(_))) => json!({"crs": projjson, "crs_type": "projjson"}),
        _ => json!({"crs": crs}),
    };
    details["edges"] =
        json!(EDGES.iter().find(|(_, algorithm)| Some(*algorithm) == edges).map(|(name, _)| name));
    tag(field, "wkb", details);
}

/// Marks the columns that the `geo` metadata of `schema` declares as geometries, and removes that metadata.
/// A column that is already marked, and has a coordinate system, is not changed.
pub(super) fn with_geometries(schema: &Schema) -> Result<Schema> {
    let mut metadata = schema.metadata().clone();
    let Some(geo) = metadata.remove(KEY) else { return Ok(schema.clone()) };
    let geo: Value = serde_json::from_str(&geo)
        .map_err(|cause| Error::invalid(format!("its GeoParquet metadata is not JSON: {cause}")))?;
    let declared = |field: &FieldRef| {
        let column = &geo["columns"][field.name()];
        let is_marked = geometry_of(field).is_some_and(|(_, details)| !details["crs"].is_null());
        let Some(layout) = column["encoding"].as_str().filter(|_| !is_marked) else {
            return Ok(field.clone());
        };
        let layout = layout.to_lowercase();
        if layout != "wkb" && !NATIVE.contains(&layout.as_str()) {
            return Err(Error::unsupported(format!(
                "column '{}': the GeoParquet encoding '{layout}'",
                field.name()
            )));
        }
        let mut details = match column.get("crs") {
            None => json!({"crs": DEFAULT_CRS, "crs_type": "authority_code"}),
            Some(crs) => json!({"crs": crs, "crs_type": crs.is_object().then_some("projjson")}),
        };
        details["edges"] = json!(column["edges"].as_str().filter(|edges| *edges != "planar"));
        details["epoch"] = column["epoch"].clone();
        let mut field = Field::clone(field);
        tag(&mut field, &layout, details);
        Ok(Arc::new(field))
    };
    let fields = schema.fields().iter().map(declared).collect::<Result<Vec<FieldRef>>>()?;
    Ok(Schema::new_with_metadata(fields, metadata))
}

/// Returns the logical type to write for a leaf that holds well-known binary.
///
/// Some readers refuse a whole file that has these types. So a column gets one only if it was imported with one,
/// or if GeoParquet's metadata cannot describe the column.
pub(super) fn logical_type(field: &Field, is_nested: bool) -> Option<LogicalType> {
    let (_, details) = geometry_of(field).filter(|(layout, _)| *layout == "wkb")?;
    let is_described = !is_nested
        && details["crs"].as_str().is_none_or(|name| name == DEFAULT_CRS)
        && details["edges"].as_str().is_none_or(|edges| ["planar", "spherical"].contains(&edges));
    if is_described && !field.metadata().contains_key(HAD_LOGICAL_TYPE) {
        return None;
    }
    let crs = match (&details["crs"], details["crs_type"].as_str()) {
        (Value::Null, _) => Some("srid:0".to_owned()),
        (Value::String(crs), None) if crs == DEFAULT_CRS => None,
        (Value::String(srid), Some("srid")) => Some(format!("srid:{srid}")),
        (Value::String(crs), _) => Some(crs.clone()),
        (projjson, _) => Some(projjson.to_string()),
    };
    Some(match EDGES.iter().find(|(name, _)| details["edges"] == *name) {
        Some((_, edges)) => LogicalType::geography(crs, Some(*edges)),
        None => LogicalType::geometry(crs),
    })
}

/// Returns the `geo` metadata for the geometry columns of `schema`, if it has any that GeoParquet can describe.
pub(super) fn declaration(schema: &Schema) -> Option<String> {
    let describe = |field: &FieldRef| {
        let (layout, details) = geometry_of(field)?;
        let encoding = match layout {
            "wkb" => "WKB",
            native => {
                NATIVE.into_iter().find(|name| *name == native && has_separate_axes(field))?
            }
        };
        // GeoParquet accepts a coordinate system only as PROJJSON. A plain name is written in the logical type instead.
        if layout == "wkb" && details["crs"].as_str().is_some_and(|name| name != DEFAULT_CRS) {
            return None;
        }
        let mut column = json!({"encoding": encoding, "geometry_types": []});
        if details["crs"] != DEFAULT_CRS {
            column["crs"] = details["crs"].clone();
        }
        if EDGES.iter().any(|(name, _)| details["edges"] == *name) {
            column["edges"] = json!("spherical");
        }
        if details["epoch"].is_number() {
            column["epoch"] = details["epoch"].clone();
        }
        Some((field.name().clone(), column))
    };
    let columns: Vec<(String, Value)> = schema.fields().iter().filter_map(describe).collect();
    let primary = columns.first()?.0.clone();
    Some(json!({"version": "1.1.0", "primary_column": primary, "columns": Value::from_iter(columns)}).to_string())
}

/// Whether coordinates are stored as a struct of axes. GeoParquet does not allow interleaved coordinates.
fn has_separate_axes(field: &Field) -> bool {
    matches!(field.data_type(), DataType::Struct(_))
        || children(field.data_type()).is_some_and(|items| has_separate_axes(&items[0]))
}

/// Fails if `given` and `column` are geometries with different encodings or coordinate systems.
pub(crate) fn check_same_geometry(given: &Field, column: &Field) -> Result<()> {
    let (Some(given), Some(held)) = (geometry_of(given), geometry_of(column)) else {
        return Ok(());
    };
    let differ = |what: &str, given: &str, held: &str| {
        Err(Error::invalid(format!(
            "column '{}' has the {what} {held:.80}, not {given:.80}",
            column.name()
        )))
    };
    match (crs_name(&given.1), crs_name(&held.1)) {
        _ if given.0 != held.0 => differ("geometry encoding", given.0, held.0),
        (Some(given), Some(held)) if given != held => differ("coordinate system", &given, &held),
        _ => Ok(()),
    }
}

/// Returns a canonical name for the coordinate system in `details`, or `None` if it is unknown.
fn crs_name(details: &Value) -> Option<String> {
    let name = match &details["crs"] {
        Value::Null => return None,
        Value::String(srid) if details["crs_type"] == "srid" => format!("EPSG:{srid}"),
        Value::String(name) => name.clone(),
        projjson => match projjson["id"]["authority"].as_str() {
            Some(authority) => {
                format!("{authority}:{}", projjson["id"]["code"].to_string().trim_matches('"'))
            }
            None => projjson.to_string(),
        },
    };
    // These two differ only in axis order, and both GeoParquet and GeoArrow always put longitude first.
    Some(if name == "EPSG:4326" { DEFAULT_CRS.to_owned() } else { name })
}
