//! Finds a common type for a mix of dates, local times (timestamps without a zone) and instants
//! (timestamps with a zone).
//!
//! If one operand is an instant, dates and local times are interpreted in the session's zone. A
//! comparison never casts its operands to nanosecond timestamps, which cover only the years 1677 to
//! 2262.

use datafusion::arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, cast};

use super::ticks::{NANOSECONDS, nanoseconds};
use super::{Operand, Purpose};
use crate::convert::{Conversion, Mode};
use crate::zone::{DEFAULT_TIME_ZONE, Zone};

/// The functions that read an instant's date or clock time.
const CALENDAR_FUNCTIONS: [&str; 5] = ["date_part", "date_trunc", "to_char", "to_date", "to_time"];

fn is_date_or_timestamp(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Date32 | DataType::Date64 | DataType::Timestamp(..))
}

fn is_instant(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Timestamp(_, Some(_)))
}

fn is_interval_or_duration(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Interval(_) | DataType::Duration(_))
}

/// Returns the unit of a timestamp type. A date counts as having seconds.
fn unit_of(data_type: &DataType) -> TimeUnit {
    if let DataType::Timestamp(unit, _) = data_type { *unit } else { TimeUnit::Second }
}

pub(super) fn unify(operands: &mut [Operand<'_>], purpose: Purpose, zone: &Zone) -> Result<()> {
    let mut operands: Vec<&mut Operand<'_>> =
        operands.iter_mut().filter(|operand| !operand.data_type().is_null()).collect();
    let Some(first) = operands.first().map(|operand| operand.data_type().clone()) else {
        return Ok(());
    };
    let types = || operands.iter().map(|operand| operand.data_type());
    if purpose == Purpose::Compare
        && types().all(is_interval_or_duration)
        && types().any(|span| *span != first || matches!(span, DataType::Interval(_)))
    {
        return compare_as_nanoseconds(&mut operands);
    }
    // DataFusion would take 20240101 for that many days since 1970.
    if types().any(is_date_or_timestamp) && types().any(DataType::is_integer) {
        return plan_err!(
            "a date or a time has no common type with a number; write a date as '2024-01-01'"
        );
    }
    if !types().any(|data_type| matches!(data_type, DataType::Timestamp(..)))
        || !types().all(|data_type| is_date_or_timestamp(data_type) || data_type.is_string())
        || types().all(|data_type| *data_type == first)
    {
        return Ok(());
    }
    // In UTC a local time and its instant have the same ticks, so a comparison needs no conversion.
    let has_instant = types().any(is_instant);
    let needs_instants = has_instant && !(purpose == Purpose::Compare && zone.is_utc());
    let finest = types()
        .filter(|data_type| is_date_or_timestamp(data_type))
        .map(unit_of)
        .max()
        .unwrap_or(TimeUnit::Second);
    for operand in &mut operands {
        evaluate_literal(operand, zone)?;
        if operand.data_type().is_string() {
            parse(operand, has_instant, finest, zone)?;
        } else if needs_instants && !is_instant(operand.data_type()) {
            operand.convert(zone.instant(unit_of(operand.data_type())), Mode::Exact, zone)?;
        }
    }

    // Keep the type of the first operand that reads a column if possible, so that an index on that
    // column can be used.
    let preferred = operands.iter().min_by_key(|operand| {
        (!operand.expr.any_column_refs(), operand.expr.as_literal().is_some())
    });
    let kept = preferred.map_or(first, |operand| operand.data_type().clone());
    if purpose == Purpose::Compare || matches!(kept, DataType::Timestamp(..)) {
        operands.iter_mut().for_each(|operand| retype_literal(operand, &kept));
    }
    let has_one_unit = operands.iter().all(|operand| match (operand.data_type(), &kept) {
        (DataType::Timestamp(one, _), DataType::Timestamp(other, _)) => one == other,
        (one, other) => one == other,
    });
    if purpose == Purpose::Compare && !has_one_unit {
        return compare_as_nanoseconds(&mut operands);
    }
    let common = if has_one_unit { kept } else { common_timestamp(&operands) };
    operands.iter_mut().try_for_each(|operand| operand.convert(common.clone(), Mode::Exact, zone))
}

fn compare_as_nanoseconds(operands: &mut [&mut Operand<'_>]) -> Result<()> {
    operands
        .iter_mut()
        .try_for_each(|operand| operand.map(NANOSECONDS, |time| Ok(nanoseconds(time))))
}

/// Evaluates `TIMESTAMP '…'` or `DATE '…'`, which DataFusion plans as a cast, to a literal.
fn evaluate_literal(operand: &mut Operand<'_>, zone: &Zone) -> Result<()> {
    if let Expr::Cast(Cast { expr, field }) = operand.expr
        && expr.as_literal().is_some_and(|text| text.data_type().is_string())
    {
        *operand.expr =
            Conversion::to_field(field.clone(), Mode::Cast, zone).of((**expr).clone())?;
    }
    Ok(())
}

/// Converts text to a timestamp. A literal is parsed as nanoseconds if it is within their range.
fn parse(text: &mut Operand<'_>, as_instant: bool, finest: TimeUnit, zone: &Zone) -> Result<()> {
    let target =
        |unit| if as_instant { zone.instant(unit) } else { DataType::Timestamp(unit, None) };
    let unit = match text.expr.as_literal() {
        Some(literal) if literal.cast_to(&target(TimeUnit::Nanosecond)).is_ok() => {
            TimeUnit::Nanosecond
        }
        Some(_) => TimeUnit::Microsecond,
        None => finest.max(TimeUnit::Microsecond),
    };
    text.convert(target(unit), Mode::Cast, zone)
}

/// Converts a literal to `target` if that loses nothing. The conversion can use UTC, because in any
/// other zone the caller has already converted local times to instants.
fn retype_literal(operand: &mut Operand<'_>, target: &DataType) {
    let convert = |value: &Expr, to: &DataType| {
        Conversion::new(to.clone(), Mode::Exact, &Zone::utc()).of(value.clone()).ok()
    };
    if operand.expr.as_literal().is_some()
        && let Some(converted) = convert(operand.expr, target)
        && convert(&converted, operand.data_type()).as_ref() == Some(operand.expr)
    {
        *operand.expr = converted;
        operand.field = operand.field.as_ref().clone().with_data_type(target.clone()).into();
    }
}

/// Returns a timestamp type with the finest unit among `operands`, or with microseconds if a
/// literal is out of range for that unit.
fn common_timestamp(operands: &[&mut Operand<'_>]) -> DataType {
    let types = || operands.iter().map(|operand| operand.data_type());
    let label = types().find_map(|data_type| {
        if let DataType::Timestamp(_, label) = data_type { label.clone() } else { None }
    });
    let finest =
        DataType::Timestamp(types().map(unit_of).max().unwrap_or(TimeUnit::Second), label.clone());
    let is_beyond = |literal: &ScalarValue| literal.cast_to(&finest).is_err();
    match operands.iter().filter_map(|operand| operand.expr.as_literal()).any(is_beyond) {
        true => DataType::Timestamp(TimeUnit::Microsecond, label),
        false => finest,
    }
}

/// Adjusts the operands of arithmetic during SQL planning. A date becomes a timestamp if the
/// interval may have a time of day, which Arrow would drop.
pub(super) fn plan_arithmetic(operands: &mut [Operand<'_>]) -> Result<()> {
    let has_time_of_day = |span: &Operand<'_>| match span.expr.as_literal() {
        Some(ScalarValue::IntervalMonthDayNano(interval)) => {
            interval.is_some_and(|parts| parts.nanoseconds != 0)
        }
        _ => {
            is_interval_or_duration(span.data_type())
                && !matches!(span.data_type(), DataType::Interval(IntervalUnit::YearMonth))
        }
    };
    let needs_timestamp = operands.iter().any(has_time_of_day);
    let are_instants = operands.iter().all(|operand| is_instant(operand.data_type()));
    for operand in operands {
        let target = match operand.data_type() {
            DataType::Date32 | DataType::Date64 if needs_timestamp => {
                DataType::Timestamp(TimeUnit::Microsecond, None)
            }
            // DataFusion refuses to subtract instants whose labels and units both differ.
            DataType::Timestamp(unit, Some(label))
                if are_instants && **label != *DEFAULT_TIME_ZONE =>
            {
                Zone::utc().instant(*unit)
            }
            _ => continue,
        };
        operand.map(target.clone(), |time| Ok(cast(time, target)))?;
    }
    Ok(())
}

/// Adjusts the operands of `+` and `-` in the analyzer, where the session's zone is known, so that
/// days are added in local time.
pub(super) fn prepare_arithmetic(operands: &mut [Operand<'_>], zone: &Zone) -> Result<()> {
    if operands.iter().all(|operand| is_date_or_timestamp(operand.data_type())) {
        return unify(operands, Purpose::Choose, zone);
    }
    operands.iter_mut().try_for_each(|operand| in_zone(operand, zone))
}

pub(super) fn prepare_call(
    call: &mut ScalarFunction,
    schema: &DFSchema,
    zone: &Zone,
) -> Result<()> {
    if CALENDAR_FUNCTIONS.contains(&call.name()) {
        let function = call.func.clone();
        let mut operands = Operand::all(&mut call.args, schema).unwrap_or_default();
        match (function.name(), &mut operands[..]) {
            // DataFusion would cast a date to nanoseconds.
            ("date_trunc", [_, date])
                if matches!(date.data_type(), DataType::Date32 | DataType::Date64) =>
            {
                date.convert(DataType::Timestamp(TimeUnit::Microsecond, None), Mode::Cast, zone)?
            }
            // DataFusion would return the whole length in hours, and not the hours beyond the days.
            ("date_part", [_, span]) if matches!(span.data_type(), DataType::Duration(_)) => {
                span.convert(DataType::Interval(IntervalUnit::MonthDayNano), Mode::Cast, zone)?
            }
            // DataFusion would return PostgreSQL's pattern `YYYY-MM-DD` as it is.
            ("to_char", [time, format])
                if time.data_type().is_temporal()
                    && !is_interval_or_duration(time.data_type())
                    && let Some(text) =
                        format.expr.as_literal().and_then(|text| text.try_as_str()?)
                    && !text.is_empty()
                    && !text.contains('%') =>
            {
                return plan_err!(
                    "to_char takes a strftime format such as '%Y-%m-%d %H:%M', and '{text}' has no % field"
                );
            }
            _ => {}
        }
        return operands.iter_mut().try_for_each(|operand| in_zone(operand, zone));
    }
    // DataFusion would count the seconds from midnight in the session's zone.
    if call.name().starts_with("to_timestamp")
        && !zone.is_utc()
        && call
            .args
            .first()
            .is_some_and(|seconds| seconds.get_type(schema).is_ok_and(|given| given.is_numeric()))
    {
        let mut options = ConfigOptions::new();
        options.set("datafusion.execution.time_zone", DEFAULT_TIME_ZONE)?;
        call.func =
            call.func.inner().with_updated_config(&options).map_or(call.func.clone(), Into::into);
    }
    Ok(())
}

/// Relabels an instant with the session's zone, so that Arrow computes in that zone.
fn in_zone(operand: &mut Operand<'_>, zone: &Zone) -> Result<()> {
    match operand.data_type() {
        DataType::Timestamp(unit, Some(label)) if !zone.agrees_with(label) => {
            let target = zone.instant(*unit);
            operand.map(target.clone(), |instant| Ok(cast(instant, target)))
        }
        _ => Ok(()),
    }
}
