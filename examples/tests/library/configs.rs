//! A judge that checks every config of every solution.

use tile_kernel::Device;
use tile_kernel_examples::workloads::{Choice, Judge, Outcome, Solution, Work};

pub struct EveryConfig<'a>(pub &'a Device);

impl Judge for EveryConfig<'_> {
    fn device(&self) -> &Device {
        self.0
    }

    fn judge(&self, _: &str, _: Work, solution: &mut dyn Solution) -> Outcome {
        let configs = solution.configs()?;
        assert!(!configs.is_empty(), "no config fits {}", self.0);
        for config in configs {
            let outcome = solution.run_checked(Choice::Pinned(config));
            outcome.map_err(|error| format!("{} with {config}: {error}", config.kernel()))?;
        }
        Ok(())
    }
}

/// Runs a workload in every config, and says which call failed. With `[f32, f16]` after the
/// workload's name, it does so for each of those types.
macro_rules! check {
    ($device:ident, $workload:ident[$($type:ty),+] $arguments:tt) => {
        $(check!($device, $workload::<$type> $arguments);)+
    };
    ($device:ident, $workload:ident $(::<$type:ty>)? ($($argument:expr),+)) => {
        tile_kernel_examples::workloads::$workload $(::<$type>)? (
            &$crate::configs::EveryConfig($device),
            $($argument),+
        )
        .map_err(|error| format!("at {:?}, {error}", ($(&$argument,)+)))?
    };
}
pub(crate) use check;
