//! When each buffer was computed, and from which streams' launches: enough to bound what a fault
//! may have spoiled once the log has forgotten its launch.

use std::ops::Range;

use super::step::{Access, Sharing, Use};

#[derive(Default)]
pub(super) struct Blocks {
    all: Vec<Block>,
    spare: Vec<u32>,
}

#[derive(Default)]
pub(super) struct Block {
    pub(super) range: Range<u64>,
    /// The last step that may have computed part of it.
    written: u64,
    /// A bit for each lane whose launches it may depend on. Lanes 64 apart share one.
    sources: u64,
}

impl Block {
    pub(super) fn is_written_unseen(&self) -> bool {
        self.written == u64::MAX
    }
}

impl Blocks {
    pub(super) fn add(&mut self, range: Range<u64>) -> u32 {
        let block = self.spare.pop().unwrap_or_else(|| {
            self.all.push(Block::default());
            self.all.len() as u32 - 1
        });
        self.all[block as usize].range = range;
        block
    }

    pub(super) fn remove(&mut self, block: u32) {
        self.all[block as usize] = Block::default();
        self.spare.push(block);
    }

    pub(super) fn range(&self, block: u32) -> Range<u64> {
        self.all[block as usize].range.clone()
    }

    pub(super) fn lose_track_of(&mut self, block: u32) {
        let block = &mut self.all[block as usize];
        (block.written, block.sources) = (u64::MAX, u64::MAX);
    }

    /// Takes in a step, and says whether it uses memory that other code can reach.
    #[inline]
    pub(super) fn follow(
        &mut self,
        number: u64,
        lane: Option<u32>,
        uses: impl Iterator<Item = Use> + Clone,
    ) -> bool {
        let (mut sources, mut is_shared) = (lane.map_or(0, |lane| bit(lane as usize)), false);
        for each in uses.clone() {
            is_shared |= each.is_shared();
            sources |= match each.access {
                Access::Overwrite => 0,
                // Other code may have computed it from anything.
                _ if each.is_shared() => u64::MAX,
                _ => self.all[each.block as usize].sources,
            };
        }
        for each in uses.filter(|each| each.writes() && each.sharing != Sharing::Foreign) {
            if sources != 0 {
                let block = &mut self.all[each.block as usize];
                block.written = block.written.max(number);
                block.sources |= sources;
            }
        }
        is_shared
    }

    /// Those that may depend on what the lane launched from this step on.
    pub(super) fn computed_since(&self, number: u64, lane: usize) -> impl Iterator<Item = &Block> {
        self.all
            .iter()
            .filter(move |block| block.written >= number && block.sources & bit(lane) != 0)
    }
}

#[inline]
fn bit(lane: usize) -> u64 {
    1 << (lane % 64)
}
