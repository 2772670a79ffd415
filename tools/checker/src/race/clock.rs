//! Vector clocks over all threads of a process, as persistent trees.
//!
//! A chain of thread blocks that hand on a lock makes each clock as large as the grid, and nearly
//! equal to the one before. As arrays, those would take quadratic space. So a clock is an immutable
//! Patricia tree (Okasaki and Gill, "Fast Mergeable Integer Maps", 1998). A copy costs one
//! reference count, and a join skips the subtrees that both clocks share.
//!
//! A leaf is a *row* of 32 epochs. A thread block has a row for each warp, with an epoch for each
//! lane, and one more row with an epoch for each whole warp. That one describes a `__syncthreads()`
//! in a single leaf.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::row::lanes_where;

use super::{Access, Epoch, ThreadBlockId};

/// Maps each thread to an epoch: its accesses with a smaller epoch happen before the clock's owner.
/// An absent thread has 0, which orders nothing.
#[derive(Clone, Default)]
pub struct Clock(Option<Arc<Node>>);

type Times = [Epoch; WARP_SIZE];

/// The number of the row that has an epoch for each whole warp. Lower numbers are those of warps,
/// whose rows have an epoch for each lane.
const WARPS: usize = WARP_SIZE;

struct Node {
    /// For a leaf, its key. For a branch, the bits above `bit` that all keys below it share.
    prefix: u128,
    /// The branching bit, in which the keys of the two children differ. It is 0 for a leaf.
    bit: u128,
    content: Content,
}

enum Content {
    Row(Box<Times>),
    Children([Arc<Node>; 2]),
}

/// The size of all live nodes, for `--max-shadow`. Clocks share nodes, so they have no size of
/// their own.
static TOTAL_BYTES: AtomicUsize = AtomicUsize::new(0);

impl Node {
    fn new(prefix: u128, bit: u128, content: Content) -> Arc<Self> {
        let node = Self { prefix, bit, content };
        TOTAL_BYTES.fetch_add(node.bytes(), Relaxed);
        Arc::new(node)
    }

    fn bytes(&self) -> usize {
        size_of::<([usize; 2], Self)>() + if self.bit == 0 { size_of::<Times>() } else { 0 }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        TOTAL_BYTES.fetch_sub(self.bytes(), Relaxed);
    }
}

fn key(block: ThreadBlockId, row: usize) -> u128 {
    u128::from(block.launch) << 40 | u128::from(block.number) << 8 | row as u128
}

/// Returns the mask of the bits above a branching bit. For a leaf that is all bits.
fn above(bit: u128) -> u128 {
    !(bit | bit.saturating_sub(1))
}

/// Merges two trees, with the greater epoch for each thread. If that equals one of them, the result
/// is that very node, so that later joins still find it shared.
fn join(a: &Arc<Node>, b: &Arc<Node>) -> Arc<Node> {
    let (a, b) = if a.bit >= b.bit { (a, b) } else { (b, a) };
    let like_a = |content| Node::new(a.prefix, a.bit, content);
    let difference = (a.prefix ^ b.prefix) & above(a.bit);
    if Arc::ptr_eq(a, b) {
        return Arc::clone(a);
    } else if difference != 0 {
        // The trees have no key in common, and become the children of a new branch.
        let bit = 1 << difference.ilog2();
        let children = if a.prefix & bit == 0 { [a, b] } else { [b, a] };
        return Node::new(a.prefix & above(bit), bit, Content::Children(children.map(Arc::clone)));
    }
    let content = match (&a.content, &b.content) {
        (Content::Row(x), Content::Row(y)) => {
            Content::Row(Box::new(std::array::from_fn(|at| x[at].max(y[at]))))
        }
        (Content::Children(x), Content::Children(y)) if a.bit == b.bit => {
            Content::Children([0, 1].map(|side| join(&x[side], &y[side])))
        }
        (Content::Children(x), _) => {
            // All of `b` belongs under one child of `a`.
            let mut children = x.clone();
            let side = usize::from(b.prefix & a.bit != 0);
            children[side] = join(&x[side], b);
            Content::Children(children)
        }
        (Content::Row(_), Content::Children(_)) => unreachable!("a row has the lowest bit"),
    };
    let is_same = |node: &&Arc<Node>| match (&node.content, &content) {
        (Content::Row(x), Content::Row(y)) => x == y,
        (Content::Children(x), Content::Children(y)) => {
            x.iter().zip(y).all(|(x, y)| Arc::ptr_eq(x, y))
        }
        _ => false,
    };
    [a, b].into_iter().find(is_same).cloned().unwrap_or_else(|| like_a(content))
}

impl Clock {
    /// Returns the memory that all clocks of the process take.
    pub fn total_bytes() -> usize {
        TOTAL_BYTES.load(Relaxed)
    }

    fn of_row(key: u128, times: Times) -> Self {
        Self(Some(Node::new(key, 0, Content::Row(Box::new(times)))))
    }

    /// Makes a clock with one epoch for all lanes of each warp of a block.
    pub fn of_warps(block: ThreadBlockId, time_of: impl Fn(usize) -> Epoch) -> Self {
        Self::of_row(key(block, WARPS), std::array::from_fn(time_of))
    }

    /// Makes a clock with `epoch` for these lanes of one warp.
    pub fn of_lanes(block: ThreadBlockId, warp: usize, lanes: u32, time: Epoch) -> Self {
        Self::of_row(
            key(block, warp),
            std::array::from_fn(|lane| if lanes >> lane & 1 != 0 { time } else { 0 }),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Makes this clock the element-wise maximum of itself and `other`.
    pub fn learn(&mut self, other: &Self) {
        if let Some(news) = &other.0 {
            self.0 = Some(self.0.as_ref().map_or_else(|| Arc::clone(news), |own| join(own, news)));
        }
    }

    /// Returns the lanes of an access that happen before this clock.
    #[inline]
    pub fn lanes_known(&self, access: &Access) -> u32 {
        let row = |row| self.row(key(access.block, row));
        let warp = usize::from(access.warp);
        if self.is_empty() {
            0
        } else if row(WARPS).is_some_and(|warps| access.time < warps[warp]) {
            u32::MAX
        } else {
            row(warp).map_or(0, |lanes| lanes_where(|lane| access.time < lanes[lane]))
        }
    }

    fn row(&self, key: u128) -> Option<&Times> {
        let mut node = self.0.as_deref()?;
        loop {
            match &node.content {
                Content::Row(times) => return (node.prefix == key).then_some(times),
                Content::Children(children) => node = &children[usize::from(key & node.bit != 0)],
            }
        }
    }
}
