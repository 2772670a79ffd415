//! Tiles products whose sums do not fit in the registers.
//!
//! A thread of a register-blocked product has dozens of sums, and each takes several registers. In
//! the order of the source, every multiply-add would load and store one. So a run of pure
//! instructions is cut into *tiles* of sums, and each is finished before the next begins.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::allocate::operands;
use super::inst::{Arg, Inst, Listing, Mask, Reg, Role, Virtual};
use super::select::codes;

/// A shorter chain of multiply-adds saves too little by keeping its sum in a register.
const MIN_CHAIN: usize = 4;

/// The multiply-adds that make one sum, by their places in a run.
struct Chain {
    links: Vec<usize>,
    /// The registers that one link multiplies. Chains that share them there do so everywhere.
    factors: SmallVec<[Virtual; 2]>,
}

/// Returns whether any order has changed, which may leave instructions unused.
pub fn tile_products(listing: &mut Listing) -> bool {
    let is_movable = |inst: &Inst| matches!(inst.role, Role::Pure | Role::Maskable(_));
    let registers = listing.isa.registers();
    let mut has_changed = false;
    for block in 0..listing.blocks.len() {
        if listing.blocks[block].insts.len() < MIN_CHAIN * registers {
            continue;
        }
        let insts = std::mem::take(&mut listing.blocks[block].insts);
        let mut ordered = Vec::with_capacity(insts.len());
        for run in insts.chunk_by(|a, b| is_movable(a) && is_movable(b)) {
            let mut chains = chains(run);
            let links: usize = chains.iter().map(|chain| chain.links.len()).sum();
            if chains.len() < registers || 3 * links < run.len() {
                ordered.extend_from_slice(run);
                continue;
            }
            // Half of the registers hold enough sums to hide the latency, and the rest their factors.
            let tiles = std::iter::from_fn(|| take_tile(&mut chains, registers / 2));
            emit(run, tiles, listing, &mut ordered);
            has_changed = true;
        }
        listing.blocks[block].insts = ordered;
    }
    has_changed
}

fn chains(run: &[Inst]) -> Vec<Chain> {
    let mut chains = Vec::<Vec<usize>>::new();
    let mut ends = FxHashMap::default();
    for (at, inst) in run.iter().enumerate().filter(|(_, inst)| accumulates(inst)) {
        let Arg::Update(old, new) = inst.args[0] else { continue };
        let chain = ends.remove(&old.id).unwrap_or_else(|| {
            chains.push(Vec::new());
            chains.len() - 1
        });
        chains[chain].push(at);
        ends.insert(new.id, chain);
    }
    let describe = |links: Vec<usize>| {
        let mut link = run[links[links.len() / 2]].clone();
        Chain { factors: factors(&mut link).map(|factor| factor.id).collect(), links }
    };
    chains.into_iter().filter(|links| links.len() >= MIN_CHAIN).map(describe).collect()
}

/// Removes up to `size` chains, and returns their links. The tile grows by the factor that completes
/// the most chains, which keeps it nearly square.
fn take_tile(left: &mut Vec<Chain>, size: usize) -> Option<Vec<usize>> {
    let (mut held, mut links, mut room) = (Vec::new(), Vec::new(), size);
    while let Some(first) = left.first().filter(|_| room > 0) {
        let mut gains = Vec::<(Virtual, usize)>::new();
        for chain in &*left {
            let mut missing = chain.factors.iter().filter(|it| !held.contains(*it));
            if let (Some(&factor), None) = (missing.next(), missing.next()) {
                match gains.iter_mut().find(|it| it.0 == factor) {
                    Some((_, gain)) => *gain += 1,
                    None => gains.push((factor, 1)),
                }
            }
        }
        match gains.into_iter().rev().filter(|it| it.1 <= room).max_by_key(|it| it.1) {
            Some((factor, _)) => held.push(factor),
            None => held.extend(&first.factors),
        }
        let is_complete = |chain: &mut Chain| chain.factors.iter().all(|it| held.contains(it));
        for chain in left.extract_if(.., is_complete).take(room) {
            links.extend(chain.links);
            room -= 1;
        }
    }
    (!links.is_empty()).then_some(links)
}

/// Appends the run tile by tile. Any other instruction goes with the first tile that needs it.
fn emit(
    run: &[Inst],
    tiles: impl Iterator<Item = Vec<usize>>,
    listing: &mut Listing,
    ordered: &mut Vec<Inst>,
) {
    let mut turns = vec![usize::MAX; run.len()];
    for (turn, links) in tiles.enumerate() {
        links.into_iter().for_each(|at| turns[at] = turn);
    }
    let mut writers = FxHashMap::default();
    for (at, inst) in run.iter().enumerate() {
        writers.extend(operands(inst).iter().filter(|it| !it.0.reads()).map(|it| (it.1, at)));
    }
    for (at, inst) in run.iter().enumerate().rev() {
        for &writer in operands(inst).iter().filter_map(|it| writers.get(&it.1)) {
            turns[writer] = turns[writer].min(turns[at]);
        }
    }
    let mut order: Vec<_> = (0..run.len()).collect();
    order.sort_by_key(|&at| turns[at]);
    // Each tile loads its factors anew, which is cheaper than to spill them.
    let mut copies = FxHashMap::default();
    for at in order {
        let mut inst = run[at].clone();
        for factor in factors(&mut inst).filter(|_| accumulates(&run[at])) {
            let Some(writer) = writers.get(&factor.id).map(|&it| &run[it]) else { continue };
            if let (&[Arg::Write(loaded), place @ Arg::Memory(_)], Mask::None) =
                (&writer.args[..], writer.mask)
            {
                factor.id = *copies.entry((turns[at], factor.id)).or_insert_with(|| {
                    let copy = listing.new_register(loaded.view);
                    ordered.push(Inst {
                        args: [Arg::Write(copy), place][..].into(),
                        ..writer.clone()
                    });
                    copy.id
                });
            }
        }
        ordered.push(inst);
    }
}

fn factors(inst: &mut Inst) -> impl Iterator<Item = &mut Reg> {
    inst.args.iter_mut().filter_map(|arg| match arg {
        Arg::Read(read) | Arg::Anywhere(read) => Some(read),
        _ => None,
    })
}

fn accumulates(inst: &Inst) -> bool {
    let forms = [false, true].map(|negates| codes::multiply_add(true, negates, false));
    forms.as_flattened().as_flattened().contains(&inst.code)
}
