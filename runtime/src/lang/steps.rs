//! The ranges of `for` loops. Those of `std` lack generic integers, and some orders.

use crate::element::Int;

/// The order in which a loop goes through its range.
#[derive(Clone, Copy, Debug)]
pub enum Order {
    /// `range.step_by(step)`
    Forward,
    /// `range.rev().step_by(step)`
    FromEnd,
    /// `range.step_by(step).rev()`
    ToStart,
}

/// The numbers from `start` to `end`, `step` apart; none if `step` is 0.
pub fn steps<T: Int>(
    start: T,
    end: T,
    inclusive: bool,
    step: usize,
    order: Order,
) -> impl Iterator<Item = T> {
    let is_filled = if inclusive { start <= end } else { start < end };
    let (start, step) = (start.cast::<u64>(), step as u64);
    let last = end.cast::<u64>().wrapping_sub((!inclusive).into());
    let strides = last.wrapping_sub(start).checked_div(step).filter(|_| is_filled);
    strides.into_iter().flat_map(move |strides| {
        (0..=strides).map(move |index| {
            let number = match order {
                Order::Forward => start.wrapping_add(index * step),
                Order::FromEnd => last.wrapping_sub(index * step),
                Order::ToStart => start.wrapping_add((strides - index) * step),
            };
            crate::element::Element::cast(number)
        })
    })
}
