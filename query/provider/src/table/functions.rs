//! Translates the functions and operators on text, lists and geometries that the engine has
//! predicates for.

use datafusion::arrow::array::Array;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, Like, Operator};
use fragmenta::{Geometry, Operand, Predicate, Value};
use fragmenta_filter::is_text;

use super::predicate::{Translator, negated_if};
use crate::spatial::Function;
use crate::words::{Kind, TextFunction};

impl Translator<'_> {
    pub(super) fn like(&self, like: &Like) -> Option<Predicate> {
        let (subject, pattern) = (self.text(&like.expr)?, text_of(&like.pattern)?);
        let test =
            if like.case_insensitive { subject.ilike(pattern) } else { subject.like(pattern) };
        like.escape_char.is_none_or(|escape| escape == '\\').then(|| negated_if(like.negated, test))
    }

    pub(super) fn matches(
        &self,
        subject: &Expr,
        op: Operator,
        pattern: &Expr,
    ) -> Option<Predicate> {
        let (is_negated, flags) = match op {
            Operator::RegexMatch => (false, ""),
            Operator::RegexIMatch => (false, "(?i)"),
            Operator::RegexNotMatch => (true, ""),
            Operator::RegexNotIMatch => (true, "(?i)"),
            _ => return None,
        };
        Some(negated_if(
            is_negated,
            self.text(subject)?.matches(format!("{flags}{}", text_of(pattern)?)),
        ))
    }

    pub(super) fn function(
        &self,
        ScalarFunction { func, args }: &ScalarFunction,
    ) -> Option<Predicate> {
        if let Some(function) = Function::of(func) {
            return self
                .relation(function, args, false)
                .or_else(|| self.relation(function, args, true));
        }
        if let Some(function) = TextFunction::of(func) {
            return self.words(function, function.split(args).0);
        }
        Some(match (func.name(), &args[..]) {
            ("contains", [subject, needle]) => self.text(subject)?.contains(text_of(needle)?),
            ("starts_with", [subject, prefix]) => self.text(subject)?.starts_with(text_of(prefix)?),
            ("ends_with", [subject, suffix]) => {
                let escaped = text_of(suffix)?.chars().flat_map(|letter| {
                    "%_\\".contains(letter).then_some('\\').into_iter().chain([letter])
                });
                self.text(subject)?.like(&std::iter::once('%').chain(escaped).collect::<String>())
            }
            ("regexp_like", [subject, pattern, flags]) => {
                let flags = text_of(flags).filter(|flags| {
                    !flags.is_empty() && flags.chars().all(|flag| "imsU".contains(flag))
                })?;
                self.text(subject)?.matches(format!("(?{flags}){}", text_of(pattern)?))
            }
            ("array_has", [list, needle]) => {
                self.labels(list, &needle.as_literal()?.to_array().ok()?, |list, mut one| {
                    list.has(one.remove(0))
                })?
            }
            ("array_has_all", [list, needles]) => {
                self.labels(list, &elements(needles)?, Operand::has_all)?
            }
            ("array_has_any", [needles, list] | [list, needles])
                if needles.as_literal().is_some() =>
            {
                self.labels(list, &elements(needles)?, Operand::has_any)?
            }
            _ => return None,
        })
    }

    /// Translates a full-text match. The engine always uses the column's analyzers, so this applies
    /// only if the call has the same ones.
    fn words(&self, function: &TextFunction, args: &[Expr]) -> Option<Predicate> {
        let subject = self.text(args.first()?)?;
        let words = text_of(args.get(1)?)?;
        let slop = match args.get(2).map(Expr::as_literal) {
            None => 0,
            Some(Some(ScalarValue::Int64(slop))) => (*slop)?.try_into().ok()?,
            Some(_) => return None,
        };
        match function.kind {
            _ if self.snapshot.analyzers(subject.clone()) != function.analyzers => None,
            Kind::Match => Some(subject.has_words(words)),
            Kind::Phrase => Some(subject.has_phrase(words, slop)),
            Kind::Highlight => None,
        }
    }

    fn text(&self, expr: &Expr) -> Option<Operand> {
        self.operands.compared(expr, &[]).filter(|operand| {
            self.operands.type_of(operand).is_some_and(|data_type| is_text(&data_type))
        })
    }

    fn labels(
        &self,
        list: &Expr,
        needles: &dyn Array,
        test: impl Fn(Operand, Vec<Value>) -> Predicate,
    ) -> Option<Predicate> {
        let scalars = (0..needles.len())
            .map(|index| ScalarValue::try_from_array(needles, index).ok())
            .collect::<Option<Vec<ScalarValue>>>()?;
        let list = self.operands.compared(list, &scalars.iter().collect::<Vec<&ScalarValue>>())?;
        let predicate =
            test(list, (0..needles.len()).filter_map(|index| Value::at(needles, index)).collect());
        predicate.bind(self.snapshot.schema_with_hidden()).is_ok().then_some(predicate)
    }

    fn relation(&self, function: Function, args: &[Expr], is_swapped: bool) -> Option<Predicate> {
        let (subject, other) =
            (args.get(usize::from(is_swapped))?, args.get(usize::from(!is_swapped))?);
        let distance = args.get(2).and_then(|distance| match distance.as_literal()? {
            ScalarValue::Float64(distance) => *distance,
            _ => None,
        });
        let other = cast(&other.as_literal()?.to_array().ok()?, &DataType::Binary).ok()?;
        let ScalarValue::Binary(Some(other)) = ScalarValue::try_from_array(&other, 0).ok()? else {
            return None;
        };
        let subject = self.operands.point(subject).or_else(|| self.operands.exactly(subject))?;
        Some(
            subject.relates(
                function.relation(is_swapped, distance)?,
                Geometry::from_wkb(&other).ok()?,
            ),
        )
    }
}

fn text_of(literal: &Expr) -> Option<&str> {
    literal.as_literal()?.try_as_str()?
}

fn elements(literal: &Expr) -> Option<datafusion::arrow::array::ArrayRef> {
    match literal.as_literal().filter(|list| !list.is_null())? {
        ScalarValue::List(list) => Some(list.value(0)),
        ScalarValue::LargeList(list) => Some(list.value(0)),
        ScalarValue::FixedSizeList(list) => Some(list.value(0)),
        _ => None,
    }
}
