//! What passes learn of a kernel without changing it.

mod axis_info;
mod consumer_only;
mod contiguity;
mod definitions;
mod dots;
mod flows;
mod footprints;
mod rows;
mod sensitivity;
mod signs;
mod sites;

pub(crate) use axis_info::AxisAnalysis;
pub(crate) use consumer_only::{consumer_only, suits_producer};
pub(crate) use contiguity::Contiguity;
pub(crate) use definitions::Definitions;
pub(crate) use dots::{computed_operands, derived_from_dots, needs_whole_rows, unpacked_tiles};
pub(crate) use flows::{downstream, has_uneven_rows};
pub(crate) use footprints::{Footprints, Live};
pub(crate) use rows::{Row, Span};
pub(crate) use sensitivity::{Exact, Fate, Sensitivities};
pub(crate) use signs::may_be_negative;
pub(crate) use sites::{operand_layout, relation, site};
