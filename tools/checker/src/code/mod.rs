//! What the checks need to know of a kernel before it runs.

mod discarded;
mod flow;
mod fragments;
mod role;

use std::ops::Range;
use std::sync::Arc;

use ptxrun_machine::program::{AtomicOp, Operation, Program, Register, Site};
use ptxrun_observe::Listing;
use ptxrun_runtime::variable_name;

pub use self::fragments::{Fragments, Touched};
pub use self::role::{Fact, Role};
use crate::race::Scope;

/// The unused bytes after each variable in shared memory, in which an overrun shows. The size moves
/// no variable to another bank.
pub const SHARED_GAP: u32 = 128;

/// The finest way in which a kernel's threads synchronise.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grain {
    Block,
    Warp,
    Any,
}

pub struct Code {
    pub listing: Arc<Listing>,
    /// The kernel, decoded with [`SHARED_GAP`] between its shared variables.
    pub program: Arc<Program>,
    /// What is known of each instruction, by its index in the listing.
    facts: Vec<Fact>,
    /// By function, the registers that may be read before they are written.
    pub unwritten: Vec<Vec<Register>>,
    pub grain: Grain,
    /// The scopes at which the kernel's threads release and acquire.
    pub scopes: Vec<Scope>,
    /// Whether a volatile load polls.
    pub polls: bool,
    /// Whether some instruction reads through the asynchronous proxy.
    pub uses_proxy: bool,
    pub launches_dependents: bool,
    /// Whether it takes places from a counter, as one does that appends to a list or launches kernels.
    pub reserves: bool,
    pub fragments: Fragments,
    /// The address range and the name of each shared variable, sorted by address.
    pub shared_variables: Vec<(Range<u64>, String)>,
}

impl Code {
    pub fn new(listing: Arc<Listing>, program: Arc<Program>) -> Self {
        let mut facts: Vec<_> =
            listing.sites().map(|site| Fact::new(&listing.instruction(site).operation)).collect();
        flow::refine(&listing, &mut facts);
        let uses_proxy =
            listing.sites().any(|site| Fact::is_by_proxy(&listing.instruction(site).operation));
        let orders = |fact: &&Fact| {
            fact.role != Role::Barrier { is_cluster: true } && (fact.acquires || fact.releases)
        };
        let mut scopes: Vec<_> =
            facts.iter().filter(orders).map(|_| Scope::Device).take(1).collect();
        for scope in [Scope::Cluster, Scope::Block] {
            if !scopes.is_empty() && facts.iter().any(|fact| fact.scope == scope) {
                scopes.push(scope);
            }
        }
        let parsed = listing.module.parsed();
        let variables = program
            .shared_offsets
            .iter()
            .filter(|&(_, &offset)| offset < program.static_shared_bytes);
        let mut shared_variables: Vec<_> = variables
            .map(|(&id, &offset)| {
                (
                    offset.into()..u64::from(offset) + parsed[id].size(),
                    variable_name(&parsed[id].name),
                )
            })
            .collect();
        shared_variables.sort_by_key(|(range, _)| range.start);
        let reserves = listing.sites().any(|site| reserves(&listing, site));
        Self {
            grain: facts.iter().map(|fact| fact.grain).fold(Grain::Block, Grain::max),
            polls: facts.iter().any(Fact::polls),
            uses_proxy,
            reserves,
            launches_dependents: facts.iter().any(|fact| fact.role == Role::LaunchDependents),
            fragments: Fragments::of(&listing),
            unwritten: flow::unwritten_registers(&listing),
            scopes,
            shared_variables,
            facts,
            listing,
            program,
        }
    }

    #[inline]
    pub fn fact(&self, site: Site) -> &Fact {
        &self.facts[self.listing.index(site)]
    }

    /// Whether a thread that is at `later` has gone past `earlier` for good. Each is a stack of
    /// calls.
    pub fn is_past(&self, later: &[Site], earlier: &[Site]) -> bool {
        let Some((later, earlier)) =
            later.iter().rev().zip(earlier.iter().rev()).find(|(a, b)| a != b)
        else {
            return false;
        };
        if later.function != earlier.function {
            return false;
        }
        let function = self.listing.function(*later);
        let [later, earlier] = [later, earlier].map(|site| function.block_of(site.pc));
        function.cfg.reaching([later])[earlier] && !function.cfg.reaching([earlier])[later]
    }
}

/// Tells whether an instruction adds to a counter, and its function uses the earlier count.
fn reserves(listing: &Listing, site: Site) -> bool {
    let Operation::Atomic { op: AtomicOp::Add | AtomicOp::Inc, result: Some(count), .. } =
        listing.instruction(site).operation
    else {
        return false;
    };
    let body = &listing.program.functions[site.function.0 as usize].body;
    body.iter().any(|it| it.reads().contains(&count))
}
