//! Finds the accesses of a block that are best lowered together, such as those to the fields of a
//! structure in each lane. Each alone is strided, but together they use whole registers' worth of
//! memory.

use ptxrun_analysis::BlockId;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::values::Constants;
use crate::ir::{Function, Lanewise, Layout, Op, Value, VectorOp};

/// How many bytes apart the members of a group may lie.
const MAX_SPREAD: i32 = 64;
/// The largest offset that is folded into an access. It keeps sums of offsets far from overflow.
pub const MAX_FOLDED_OFFSET: i32 = 1 << 28;

/// What the members of a group have in common.
#[derive(Clone, Copy, PartialEq)]
pub struct Common {
    pub pointer: Value,
    pub index: Option<Value>,
    /// The mask of the writes. Reads have none.
    pub mask: Option<Value>,
    pub bytes: u8,
    pub stride: i32,
    pub private: bool,
}

/// Accesses that are lowered together. Lane `i` of a member is at `pointer + offset + stride * i`,
/// or at `stride * index[i]` if there are indices.
pub struct Group {
    pub common: Common,
    /// The value that each member reads or writes, and its offset.
    pub members: SmallVec<[(Value, i32); 4]>,
}

/// A word of memory, and the word of a member that is written there, counted through all its lanes.
pub struct Written {
    pub offset: i32,
    pub member: usize,
    pub word: usize,
}

/// Returns the distance of each lane from an access's pointer and offset, if that is constant.
pub fn distances(
    index: Option<Value>,
    stride: i32,
    constants: &Constants,
    lanes: usize,
) -> Option<Vec<i32>> {
    let Some(index) = index else {
        return Some((0..lanes as i32).map(|lane| lane * stride).collect());
    };
    let distance = |&index: &u64| {
        i32::try_from(index)
            .ok()?
            .checked_mul(stride)
            .filter(|&distance| distance < MAX_FOLDED_OFFSET)
    };
    constants.lanes(index)?.iter().map(distance).collect()
}

impl Group {
    /// Returns the words that the lanes may write, by offset, and whether no word is written twice.
    pub fn written(&self, distances: &[i32], runs: impl Fn(usize) -> bool) -> (Vec<Written>, bool) {
        let mut words = Vec::new();
        let per_lane = usize::from(self.common.bytes) / 4;
        for (member, &(_, start)) in self.members.iter().enumerate().rev() {
            for word in (0..per_lane * distances.len()).rev().filter(|word| runs(word / per_lane)) {
                let offset = start + distances[word / per_lane] + 4 * (word % per_lane) as i32;
                words.push(Written { offset, member, word });
            }
        }
        let count = words.len();
        // The words were pushed in reverse, so the stable sort keeps the last one written.
        words.sort_by_key(|it| it.offset);
        words.dedup_by_key(|it| it.offset);
        let is_one_to_one = words.len() == count;
        (words, is_one_to_one)
    }
}

/// Groups the accesses of a block. A group is listed under the node at which it is lowered, its
/// first read or its last write. Its other nodes have `None`.
pub fn groups(function: &Function, block: BlockId) -> FxHashMap<Value, Option<Group>> {
    let mut groups = FxHashMap::<Value, Option<Group>>::default();
    // A read can join the groups since the last effect, and a write only the one just before it.
    let mut open = SmallVec::<[Value; 8]>::new();
    for &value in &function.blocks[block].nodes {
        let op = function[value].op;
        if let Op::Vector(VectorOp::Prefetch(_)) = op {
            continue;
        }
        let Some((common, member)) = describe(function, value) else {
            let has_write = open.first().is_some_and(|&first| function[first].op.has_effect());
            if op.has_effect() || (has_write && !op.is_pure()) {
                open.clear();
            }
            continue;
        };
        let may_join = |leader: &Value| {
            groups[leader].as_ref().is_some_and(|group| {
                group.common == common
                    && group.members.iter().all(|it| (it.1 - member.1).abs() < MAX_SPREAD)
            })
        };
        let joined = open.iter().copied().find(may_join);
        let mut group = (joined.and_then(|leader| groups.insert(leader, None)?))
            .unwrap_or(Group { common, members: SmallVec::new() });
        group.members.push(member);
        let leader = joined.filter(|_| !op.has_effect()).unwrap_or(value);
        groups.insert(value, None);
        groups.insert(leader, Some(group));
        open.retain(|it| !op.has_effect() && !function[*it].op.has_effect() && *it != leader);
        if open.len() == open.inline_size() {
            open.remove(0);
        }
        open.push(leader);
    }
    groups
}

/// Describes a vector access of whole words whose lanes are not contiguous.
fn describe(function: &Function, value: Value) -> Option<(Common, (Value, i32))> {
    let args = &function[value].args;
    let (Layout { bytes, offset, stride }, index, written, private) = match function[value].op {
        Op::Vector(VectorOp::Read(layout)) => (layout, None, None, false),
        Op::Vector(VectorOp::Gather(layout)) => (layout, Some(args[1]), None, false),
        Op::Vector(VectorOp::Write { layout, private }) => (layout, None, Some(1), private),
        Op::Vector(VectorOp::Scatter { layout, private }) => {
            (layout, Some(args[1]), Some(2), private)
        }
        _ => return None,
    };
    if bytes < 4 || (index.is_none() && (stride == 0 || stride == bytes.into())) {
        return None;
    }
    let displaced = function.with_constant(args[0], Lanewise::Add).and_then(|(pointer, by)| {
        Some((
            pointer,
            i32::try_from(by as i64)
                .ok()
                .filter(|by| by.unsigned_abs() < MAX_FOLDED_OFFSET as u32)?,
        ))
    });
    let (pointer, displacement) = displaced.unwrap_or((args[0], 0));
    let common =
        Common { pointer, index, mask: written.map(|at| args[at + 1]), bytes, stride, private };
    Some((common, (written.map_or(value, |at| args[at]), offset + displacement)))
}
