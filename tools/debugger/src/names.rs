//! Gives decoded registers their PTX names and the types in which to show them.

use std::sync::OnceLock;

use ptx_parser::{self as ptx, StateSpace, StatementKind};
use ptxrun_machine::compute::{Compute, Type};
use ptxrun_machine::program::{FunctionId, Instruction, Operation, Register, Site};
use ptxrun_observe::Listing;
use ptxrun_observe::dwarf::{Encoding, Scalar};
use rustc_hash::FxHashMap;

/// The named registers of each function, which are worked out on first use.
pub struct Names(Vec<OnceLock<Registers>>);

/// The named registers of one function.
pub struct Registers {
    /// The registers, in the order of their declarations.
    pub all: Vec<Named>,
    /// The indices in `all` for each name, which may be declared in several scopes.
    by_name: FxHashMap<String, Vec<usize>>,
    /// For each decoded register, the instructions that write it.
    writers: Vec<Vec<u32>>,
}

/// A PTX register, or one element or half of a wide one.
pub struct Named {
    pub name: String,
    pub register: Register,
    pub scalar: Scalar,
    /// The statement that declares it, or 0 for a parameter.
    declared: u32,
}

impl Names {
    pub fn new(listing: &Listing) -> Self {
        Self(listing.functions.iter().map(|_| OnceLock::new()).collect())
    }

    pub fn of(&self, listing: &Listing, function: FunctionId) -> &Registers {
        self.0[function.0 as usize].get_or_init(|| Registers::new(listing, function.0 as usize))
    }
}

/// Returns how to show a value of a PTX type. Untyped bits are shown as an integer.
pub fn scalar_of(ty: ptx::Type) -> Scalar {
    let encoding = match ty {
        ptx::Type::Pred => Encoding::Boolean,
        ptx::Type::F16 | ptx::Type::F32 | ptx::Type::F64 => Encoding::Float,
        ptx::Type::Bf16 => Encoding::BrainFloat,
        _ if ty.is_signed() || ty.is_untyped() && ty.bits() > 8 => Encoding::Signed,
        _ => Encoding::Unsigned,
    };
    Scalar { encoding, bytes: ty.bits().div_ceil(8).min(8) as u8 }
}

/// Returns how to show a value of a decoded type.
pub fn scalar_of_decoded(ty: Type) -> Scalar {
    let encoding = match ty {
        Type::Pred => Encoding::Boolean,
        Type::Bf16 => Encoding::BrainFloat,
        _ if ty.is_float() => Encoding::Float,
        _ if ty.is_signed() => Encoding::Signed,
        _ => Encoding::Unsigned,
    };
    Scalar { encoding, bytes: ty.width().bytes() as u8 }
}

/// Returns the registers that an instruction treats as floats, each with its type.
fn floats(instruction: &Instruction) -> Vec<(Register, Type)> {
    let (read, written) = match &instruction.operation {
        Operation::Compute { op: Compute::Float(_, ty, _), .. } => (*ty, *ty),
        Operation::Compute { op: Compute::Compare { ty, .. }, .. } => (*ty, Type::Pred),
        Operation::Compute { op: Compute::Convert { to, from, .. }, .. } => (*from, *to),
        Operation::Load { access, .. } => (Type::Pred, access.ty),
        _ => return Vec::new(),
    };
    let reads = instruction.reads().into_iter().map(|register| (register, read));
    reads
        .chain(instruction.writes().into_iter().map(|register| (register, written)))
        .filter(|(_, ty)| ty.is_float())
        .collect()
}

impl Registers {
    fn new(listing: &Listing, index: usize) -> Self {
        let function = &listing.program.functions[index];
        let module = listing.module.parsed();
        let statements = (0..).zip(&listing.module.body(listing.functions[index].id).statements);
        let declared: FxHashMap<_, _> = statements
            .filter_map(|(at, it)| {
                if let StatementKind::Variable(id) = it.kind { Some((id, at)) } else { None }
            })
            .collect();
        let floats: FxHashMap<_, _> = function.body.iter().flat_map(floats).collect();
        let mut parts: Vec<_> = function
            .names
            .registers
            .iter()
            .filter(|((id, ..), _)| module[*id].space == StateSpace::Reg)
            .collect();
        parts.sort();
        let named =
            |(&(id, number, part), &register): (&(ptx::VariableId, u32, u32), &Register)| {
                let variable = &module[id];
                let mut name = variable.name.clone();
                name.extend(variable.count.map(|_| number.to_string()));
                name.extend(
                    (variable.lanes > 1).then(|| [".x", ".y", ".z", ".w"][part as usize / 2 % 4]),
                );
                name.extend(
                    (variable.ty == ptx::Type::B128).then(|| [".lo", ".hi"][part as usize % 2]),
                );
                // Newer compilers keep floats in untyped registers.
                let float = floats.get(&register).filter(|ty| {
                    variable.ty.is_untyped() && ty.width().bits() == variable.ty.bits()
                });
                let scalar = float.map_or(scalar_of(variable.ty), |&ty| scalar_of_decoded(ty));
                Named { name, register, scalar, declared: declared.get(&id).copied().unwrap_or(0) }
            };
        let all: Vec<_> = parts.into_iter().map(named).collect();
        let mut by_name = FxHashMap::<_, Vec<_>>::default();
        all.iter()
            .enumerate()
            .for_each(|(at, named)| by_name.entry(named.name.clone()).or_default().push(at));
        let mut writers = vec![Vec::new(); function.registers.len()];
        for (pc, instruction) in (0..).zip(&function.body) {
            instruction.writes().iter().for_each(|register| writers[register.0 as usize].push(pc));
        }
        Self { all, by_name, writers }
    }

    /// Finds a register by name. Of several in different scopes, it takes the last that was
    /// declared before the statement.
    pub fn find(&self, name: &str, statement: u32) -> Option<&Named> {
        let mut namesakes = self.by_name.get(name)?.iter().map(|&at| &self.all[at]);
        namesakes.clone().rfind(|named| named.declared <= statement).or(namesakes.next())
    }

    pub fn name_of(&self, register: Register) -> Option<&str> {
        self.all.iter().find(|named| named.register == register).map(|named| &*named.name)
    }

    /// Whether the register's one writer dominates the site. One with several writers, or with
    /// none, counts as written.
    pub fn is_surely_written(&self, listing: &Listing, register: Register, site: Site) -> bool {
        let (function, &[writer]) =
            (listing.function(site), &self.writers[register.0 as usize][..])
        else {
            return true;
        };
        let [from, to] = [writer, site.pc].map(|pc| function.block_of(pc));
        if from == to { writer < site.pc } else { function.dominators.dominates(from, to) }
    }
}
