//! Which lowering suits a card and a launch's arguments, and why the others do not.

use tile_kernel_compiler::{Need, TensorMap, Tier};

use crate::cache::Cubin;
use crate::device::{Lowerings, multicasts};
use crate::kernel::{Argument, Mapping, Unmappable, VECTOR_BYTES};
use crate::queue::{Alternative, Card};
use crate::table::{Flags, Lowering, Variant};

/// All that the choice depends on.
#[derive(Clone, Copy)]
pub(super) struct Chooser<'a> {
    pub(super) card: &'a Card,
    pub(super) allowed: Lowerings,
    pub(super) arguments: &'a [Argument<'a>],
    pub(super) flags: Flags,
}

enum Obstacle {
    Setting,
    Architecture,
    SharedMemory,
    NoNvrtc,
    NotContiguous { argument: usize, axis: usize },
    Length { argument: usize, axis: usize, multiple: u32 },
    Address { argument: usize },
    Stride { argument: usize, axis: usize },
    NoMap(&'static TensorMap, Unmappable),
}

impl Chooser<'_> {
    /// The first lowering that nothing stands in the way of.
    #[inline]
    pub(super) fn choose(self, variant: &Variant) -> Option<&'static Lowering> {
        let (_, usual) = variant.usual_lowerings().split_last()?;
        usual.iter().find(|lowering| self.obstacle(lowering).is_none()).or_else(|| {
            self.unusual(variant)
                .find_map(|(lowering, obstacle)| obstacle.is_none().then_some(lowering))
        })
    }

    /// The same, for an alternative of the tuner's.
    #[inline]
    pub(super) fn choose_for(
        self,
        variant: &Variant,
        alternative: Option<Alternative>,
    ) -> Option<&'static Lowering> {
        let is_portable = alternative == Some(Alternative::Portable);
        Self { allowed: if is_portable { Lowerings::Portable } else { self.allowed }, ..self }
            .choose(variant)
    }

    /// The portable lowering of a variant that takes Hopper's, if it could be faster. With tiles that
    /// fill the registers it could not, and it takes long to compile.
    pub(super) fn portable_rival(self, variant: &Variant) -> Option<&'static Lowering> {
        self.choose(variant).filter(|usual| usual.code.arch_specific)?;
        let portable = self.choose_for(variant, Some(Alternative::Portable));
        portable.filter(|portable| !portable.code.is_register_bound)
    }

    /// The other ways to run a variant whose usual lowering is `lowering`.
    pub(super) fn alternatives(self, variant: &Variant, lowering: &Lowering) -> Vec<Alternative> {
        let (code, multicasts) = (lowering.code, multicasts(lowering, self.arguments));
        let applies = |alternative: &Alternative| match alternative {
            Alternative::Portable => self.portable_rival(variant).is_some(),
            Alternative::Multicast => code.can_pair && !multicasts,
            Alternative::NoMulticast => code.can_pair && multicasts,
            Alternative::NoPingPong => code.can_ping_pong,
            Alternative::Prefetch | Alternative::NoPrefetch => {
                code.can_prefetch && self.card.arch >= 90
            }
        };
        Alternative::ALL.into_iter().filter(applies).collect()
    }

    /// What is tried after the usual fast lowerings: those for these arguments, then the fallback.
    #[inline(never)]
    fn unusual(
        self,
        variant: &Variant,
    ) -> impl Iterator<Item = (&'static Lowering, Option<Obstacle>)> {
        let usual = variant.usual_lowerings();
        let own = match self.allowed {
            Lowerings::General => &[],
            _ => variant.lowerings_for(|position, rank| {
                // A `None` meets every need, so it counts as row-major.
                let argument = &self.arguments[position];
                if argument.is_some() { argument.unit_axis() } else { rank.checked_sub(1) }
            }),
        };
        // A program that ships without NVRTC may have compiled only the fallback ahead.
        let lacks_cubin = move |lowering: &Lowering| {
            self.card.context.is_some()
                && !Cubin::is_available(lowering, self.flags, self.card.arch)
        };
        let own =
            own.iter().filter(move |lowering| !usual.contains(lowering)).map(move |lowering| {
                let obstacle = self.obstacle(lowering);
                (lowering, obstacle.or_else(|| lacks_cubin(lowering).then_some(Obstacle::NoNvrtc)))
            });
        own.chain(usual.last().map(|last| (last, self.obstacle(last))))
    }

    /// Each lowering that was tried before the chosen one, with the reason.
    pub(super) fn passed_over(self, variant: &Variant) -> Vec<(&'static Lowering, String)> {
        let usual = variant.usual_lowerings().split_last().map_or(&[][..], |(_, usual)| usual);
        let unusual = std::iter::once(variant).flat_map(|variant| self.unusual(variant));
        let tried = usual.iter().map(|lowering| (lowering, self.obstacle(lowering))).chain(unusual);
        tried
            .map_while(|(lowering, obstacle)| Some((lowering, self.explain(lowering, obstacle?))))
            .collect()
    }

    /// Why a variant has no lowering: what stops the one that takes any arguments.
    pub(super) fn why_none(self, variant: &Variant) -> String {
        self.passed_over(variant).pop().map(|(_, reason)| reason).unwrap_or_default()
    }

    #[inline]
    fn obstacle(self, lowering: &Lowering) -> Option<Obstacle> {
        match self.allowed {
            _ if !lowering.runs_on(self.card.arch) => Some(Obstacle::Architecture),
            Lowerings::Portable if lowering.code.arch_specific => Some(Obstacle::Setting),
            Lowerings::General if lowering.code.tier != Tier::General => Some(Obstacle::Setting),
            _ if lowering.code.shared_bytes > self.card.shared_memory => {
                Some(Obstacle::SharedMemory)
            }
            _ => lowering.code.needs.iter().find_map(|need| self.unmet(need)).or_else(|| {
                let mut loads =
                    lowering.code.tensor_maps.iter().filter(|map| map.purpose.is_needed());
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
            Obstacle::NoNvrtc => "the cache does not have it, and there is no NVRTC".to_owned(),
            Obstacle::NoMap(map, why) => map.explain(names, why),
            Obstacle::Architecture => {
                format!("it needs {}, and the card is sm_{arch}", lowering.architectures())
            }
            Obstacle::SharedMemory => format!(
                "it needs {} KiB of shared memory for {}, and the card has {} KiB",
                lowering.code.shared_bytes.div_ceil(1024),
                lowering.code.shared_users,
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
