//! Which lowering suits a card and a launch's arguments, and why the others do not.

use crate::device::{Card, Lowerings};
use crate::kernel::{Argument, Lowering, Need, TensorMap, Unmappable, VECTOR_BYTES, Variant};

/// All that the choice depends on.
#[derive(Clone, Copy)]
pub(super) struct Chooser<'a> {
    pub(super) card: &'a Card,
    pub(super) allowed: Lowerings,
    pub(super) arguments: &'a [Argument<'a>],
}

enum Obstacle {
    Setting,
    Architecture,
    SharedMemory,
    NotContiguous { argument: usize, axis: usize },
    Length { argument: usize, axis: usize, multiple: u32 },
    Address { argument: usize },
    Stride { argument: usize, axis: usize },
    NoMap(&'static TensorMap, Unmappable),
}

impl Chooser<'_> {
    /// The first lowering that nothing stands in the way of.
    #[inline]
    pub(super) fn choose(self, variant: &'static Variant) -> Option<&'static Lowering> {
        variant.lowerings.iter().find(|lowering| self.obstacle(variant, lowering).is_none())
    }

    /// Each lowering before the chosen one, with the reason.
    pub(super) fn passed_over(self, variant: &'static Variant) -> Vec<(&'static Lowering, String)> {
        let reason =
            |lowering| Some((lowering, self.explain(lowering, self.obstacle(variant, lowering)?)));
        variant.lowerings.iter().map_while(reason).collect()
    }

    /// Why a variant has no lowering: what stops the one that takes any arguments.
    pub(super) fn why_none(self, variant: &'static Variant) -> String {
        self.passed_over(variant).pop().map(|(_, reason)| reason).unwrap_or_default()
    }

    #[inline]
    fn obstacle(self, variant: &Variant, lowering: &Lowering) -> Option<Obstacle> {
        let is_last = || variant.lowerings.last().is_some_and(|last| std::ptr::eq(last, lowering));
        match self.allowed {
            _ if !lowering.runs_on(self.card.arch) => Some(Obstacle::Architecture),
            Lowerings::Portable if lowering.arch_specific => Some(Obstacle::Setting),
            Lowerings::General if !is_last() => Some(Obstacle::Setting),
            _ if lowering.shared_bytes > self.card.shared_memory => Some(Obstacle::SharedMemory),
            _ => lowering.needs.iter().find_map(|need| self.unmet(need)).or_else(|| {
                let mut loads = lowering.tensor_maps.iter().filter(|map| !map.is_for_stores);
                loads.find_map(|map| Some(Obstacle::NoMap(map, map.over(self.arguments).err()?)))
            }),
        }
    }

    #[inline]
    fn unmet(self, &Need { argument, unit_axis, aligned, multiple }: &Need) -> Option<Obstacle> {
        let flaws = self.arguments[argument].flaws;
        let is_uneven = |length: &u64| length & u64::from(multiple - 1) != 0;
        let other_axes = flaws.misaligned_axes & !(1 << unit_axis);
        if flaws.gapped_axes >> unit_axis & 1 == 1 {
            Some(Obstacle::NotContiguous { argument, axis: unit_axis })
        } else if aligned && flaws.misaligned_start {
            Some(Obstacle::Address { argument })
        } else if aligned && other_axes != 0 {
            Some(Obstacle::Stride { argument, axis: other_axes.trailing_zeros() as usize })
        } else if self.arguments[argument].dims().get(unit_axis).is_some_and(is_uneven) {
            Some(Obstacle::Length { argument, axis: unit_axis, multiple })
        } else {
            None
        }
    }

    fn explain(self, lowering: &Lowering, obstacle: Obstacle) -> String {
        let (names, Card { arch, shared_memory, .. }) = (lowering.table.arguments, self.card);
        let stride = |argument: usize, axis: usize| self.arguments[argument].strides()[axis];
        match obstacle {
            Obstacle::Setting => format!("the device is set to `Lowerings::{:?}`", self.allowed),
            Obstacle::NoMap(map, why) => map.explain(names, why),
            Obstacle::Architecture => {
                format!("it needs {}, and the card is sm_{arch}", lowering.architectures())
            }
            Obstacle::SharedMemory => format!(
                "it needs {} KiB of shared memory for {}, and the card has {} KiB",
                lowering.shared_bytes.div_ceil(1024),
                lowering.shared_users,
                shared_memory / 1024
            ),
            Obstacle::NotContiguous { argument, axis } => format!(
                "axis {axis} of `{}` has stride {}, not 1",
                names[argument],
                stride(argument, axis)
            ),
            Obstacle::Length { argument, axis, multiple } => format!(
                "axis {axis} of `{}` has length {}, no multiple of {multiple}",
                names[argument],
                self.arguments[argument].dims()[axis]
            ),
            Obstacle::Address { argument } => {
                format!(
                    "`{}` does not start at a multiple of {VECTOR_BYTES} bytes",
                    names[argument]
                )
            }
            Obstacle::Stride { argument, axis } => format!(
                "axis {axis} of `{}` has a stride of {} bytes, no multiple of {VECTOR_BYTES}",
                names[argument],
                stride(argument, axis) * self.arguments[argument].element_bytes()
            ),
        }
    }
}
