//! Vector clocks over all threads of a process.
//!
//! A chain of blocks that hand on a lock makes each clock as large as the grid, and nearly equal to the one before.
//! So a clock is a Patricia tree (Okasaki and Gill, 1998), and a join skips the subtrees that are shared.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::row::lanes_where;

use super::{Access, BlockId, Time};

/// For each thread, the time before which its accesses are known.
#[derive(Clone, Default)]
pub struct Clock(Option<Arc<Node>>);

type Times = [Time; WARP_SIZE];

/// The row of a block that has a time for each whole warp. The others are those of its warps' lanes.
const WARPS: usize = WARP_SIZE;

struct Node {
    /// A row's key, or the bits above `bit` that all keys below share.
    prefix: u128,
    /// That which tells the children apart, or 0.
    bit: u128,
    content: Content,
}

enum Content {
    Row(Box<Times>),
    Children([Arc<Node>; 2]),
}

/// Clocks share their nodes, so no one of them can be weighed.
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

fn key(block: BlockId, row: usize) -> u128 {
    u128::from(block.launch) << 40 | u128::from(block.number) << 8 | row as u128
}

fn above(bit: u128) -> u128 {
    !(bit | bit.saturating_sub(1))
}

fn join(a: &Arc<Node>, b: &Arc<Node>) -> Arc<Node> {
    let (a, b) = if a.bit >= b.bit { (a, b) } else { (b, a) };
    let like_a = |content| Node::new(a.prefix, a.bit, content);
    let difference = (a.prefix ^ b.prefix) & above(a.bit);
    if Arc::ptr_eq(a, b) {
        return Arc::clone(a);
    } else if difference != 0 {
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
    pub fn total_bytes() -> usize {
        TOTAL_BYTES.load(Relaxed)
    }

    fn of_row(key: u128, times: Times) -> Self {
        Self(Some(Node::new(key, 0, Content::Row(Box::new(times)))))
    }

    pub fn of_warps(block: BlockId, time_of: impl Fn(usize) -> Time) -> Self {
        Self::of_row(key(block, WARPS), std::array::from_fn(time_of))
    }

    pub fn of_lanes(block: BlockId, warp: usize, lanes: u32, time: Time) -> Self {
        Self::of_row(
            key(block, warp),
            std::array::from_fn(|lane| if lanes >> lane & 1 != 0 { time } else { 0 }),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn learn(&mut self, other: &Self) {
        if let Some(news) = &other.0 {
            self.0 = Some(self.0.as_ref().map_or_else(|| Arc::clone(news), |own| join(own, news)));
        }
    }

    /// The lanes whose part of the access is known.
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
