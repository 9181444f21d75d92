//! Passes that map tiles to the hardware: to instructions, memory spaces, warps and threads.

mod copy_rings;
mod join_reductions;
mod layout_classes;
mod layouts;
mod occupancy;
mod partial_sums;
mod rotate_rows;
mod select_wgmma;
mod share_rings;
mod sink;
mod stage_operands;
mod strips;
mod tensor_maps;
mod tma_rings;
mod tma_stores;
mod unflatten;
mod warp_specialise;
mod whole_boxes;

pub(crate) use join_reductions::join_reductions;
pub(crate) use layouts::{assign_layouts, assign_producer_layouts};
pub(crate) use occupancy::plan_occupancy;
pub(crate) use partial_sums::defer_sums;
pub(crate) use rotate_rows::rotate_rows;
pub(crate) use select_wgmma::select_wgmma;
pub(crate) use share_rings::share_rings;
pub(crate) use sink::sink_indices;
pub(crate) use stage_operands::stage_operands;
pub(crate) use strips::mine_strips;
pub(crate) use tma_stores::stage_tma_stores;
pub(crate) use warp_specialise::specialise_warps;
