//! Resolves names in one frame of one thread.

use ptx_parser::{Item, StateSpace, StatementKind, VariableId};
use ptxrun_emulator::{Block, Call};
use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::program::Special;
use ptxrun_machine::space::Space;
use ptxrun_observe::dwarf::{self, Base, DebugInfo, Location, Step, Type, Variable};
use ptxrun_observe::{Listing, Position};
use ptxrun_runtime::tool::Launched;

use super::{ADDRESS, BOOL, Place, UNSIGNED, Value};
use crate::names::{Named, Registers, scalar_of};
use crate::tool::Prepared;
use crate::{Answer, suggestion};
use ptxrun_runtime::variable_name;

type OfAxis = fn(u8) -> Special;

/// The built-in variables with `.x`, `.y` and `.z`, by their names in CUDA and in PTX.
const VECTORS: [([&str; 2], OfAxis); 4] = [
    (["threadIdx", "%tid"], Special::ThreadIndex),
    (["blockIdx", "%ctaid"], Special::BlockIndex),
    (["blockDim", "%ntid"], Special::BlockSize),
    (["gridDim", "%nctaid"], Special::GridSize),
];
const SCALARS: [&str; 8] =
    ["$lane", "%laneid", "$warp", "%warpid", "$thread", "warpSize", "true", "false"];

/// A frame as the source has it: a call, or a function that was inlined in one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Level {
    /// The index of the call in the thread's stack.
    pub call: usize,
    /// The number of inlined frames that lie within this one.
    pub inlined: usize,
    pub position: Option<Position>,
}

/// Expands a stack of calls into source frames, innermost first.
pub fn levels(listing: &Listing, stack: &[Call]) -> Vec<Level> {
    let of_call = |(call, it): (usize, &Call)| {
        let positions = listing.positions(it.site);
        (0..positions.len().max(1)).map(move |inlined| Level {
            call,
            inlined,
            position: positions.get(inlined).copied(),
        })
    };
    stack.iter().enumerate().flat_map(of_call).collect()
}

/// One frame of one thread, in which expressions are evaluated.
pub struct Scope<'s, 'a> {
    pub launched: &'s Launched,
    pub prepared: &'s Prepared,
    pub block: &'s mut Block<'a>,
    pub thread: u32,
    pub stack: &'s [Call],
    pub level: Level,
}

impl<'s> Scope<'s, '_> {
    pub fn call(&self) -> Call {
        self.stack[self.level.call]
    }

    pub fn debug(&self) -> &'s DebugInfo {
        &self.prepared.listing.module.debug
    }

    pub fn registers(&self) -> &'s Registers {
        self.prepared.names.of(&self.prepared.listing, self.call().site.function)
    }

    /// Returns the source variables of this frame, innermost first.
    pub fn variables(&self) -> Vec<&'s Variable> {
        self.variables_at(self.prepared.listing.statement(self.call().site).1, self.level.inlined)
    }

    /// Returns the source variables of a frame at another statement of this call's function.
    pub fn variables_at(&self, statement: u32, inlined: usize) -> Vec<&'s Variable> {
        let mut scopes =
            self.debug().scopes(self.prepared.listing.function(self.call().site).id, statement);
        scopes.reverse();
        let own = scopes
            .split_inclusive(|scope| scope.inlined.is_some())
            .nth(inlined)
            .unwrap_or_default();
        own.iter().flat_map(|scope: &&'s dwarf::Scope| &scope.variables).collect()
    }

    /// Returns the names that [`Self::look_up`] knows, for completion and hints.
    pub fn names(&self) -> Vec<String> {
        let source = self
            .variables()
            .into_iter()
            .chain(&self.debug().globals)
            .map(|variable| &variable.name);
        let module = self.prepared.listing.module.parsed();
        let ptx = self
            .registers()
            .all
            .iter()
            .map(|named| &named.name)
            .chain(self.symbols().map(|id| &module[id].name));
        let vectors = VECTORS
            .iter()
            .flat_map(|(names, _)| names)
            .flat_map(|name| ["x", "y", "z"].map(|axis| format!("{name}.{axis}")));
        source.chain(ptx).cloned().chain(vectors).chain(SCALARS.map(String::from)).collect()
    }

    /// Returns the message for a name that is not found, with a hint.
    pub(super) fn unknown(&self, name: &str) -> String {
        let names = self.names();
        let hint = match [format!("%{name}"), format!("{name}.x")]
            .into_iter()
            .find(|near| names.contains(near))
        {
            Some(near) => format!(" Did you mean `{near}`?"),
            None => suggestion(name, names.iter().map(String::as_str)),
        };
        let hint = if hint.is_empty() {
            self.why_no_variables().map_or(hint, |why| format!(" {why}"))
        } else {
            hint
        };
        format!("Nothing here is named `{name}`.{hint}")
    }

    /// Explains why source variables are missing, if the DWARF is absent or damaged.
    pub fn why_no_variables(&self) -> Option<String> {
        let has_dwarf = self
            .prepared
            .listing
            .module
            .parsed()
            .sections
            .iter()
            .any(|section| section.name == ".debug_info");
        let damage = self
            .debug()
            .damage
            .as_ref()
            .map(|cause| format!("The debug information is damaged: {cause}."));
        damage.or_else(|| {
            (!has_dwarf).then(|| {
                "Source variables need `nvcc -G`; `info registers` shows the registers.".into()
            })
        })
    }

    /// Resolves a name. It tries, in order, local variables, members of `this`, registers, built-in
    /// variables, global variables, enumerators and PTX variables.
    pub(super) fn look_up(&mut self, name: &str) -> Option<Answer<Value>> {
        let variables = if name.starts_with(['%', '$']) || name.contains('.') {
            Vec::new()
        } else {
            self.variables()
        };
        let find = |name: &str| variables.iter().find(|variable| variable.name == name);
        if let Some(variable) = find(name) {
            return Some(self.variable(variable));
        }
        if let Some(member) = find("this")
            .and_then(|this| self.variable(this).ok())
            .and_then(|this| self.own_member(this, name))
        {
            return Some(member);
        }
        if let Some(&Named { register, scalar, .. }) = self.register(name) {
            return Some(Ok(Value { ty: Type::Scalar(scalar), place: Place::Register(register) }));
        }
        if let Some(value) = self.built_in(name) {
            return Some(Ok(value));
        }
        if let Some(variable) = self.debug().globals.iter().find(|variable| variable.name == name) {
            return Some(self.variable(variable));
        }
        let enumerator = self.debug().enumerators.get(name);
        enumerator
            .map(|(ty, value)| Ok(Value { ty: ty.clone(), place: Place::Bits(*value as u64) }))
            .or_else(|| self.symbol(name))
    }

    /// Evaluates a source variable's DWARF location.
    pub fn variable(&mut self, variable: &Variable) -> Answer<Value> {
        let listing = &self.prepared.listing;
        let site = self.call().site;
        let name = &variable.name;
        let absent = || format!("`{name}` has no value at this point.");
        let register = |name: &str| {
            let register = self.register(name).map(|named| named.register);
            register
                .filter(|&register| self.registers().is_surely_written(listing, register, site))
                .ok_or_else(absent)
        };
        let place = match variable.location(listing, site).ok_or_else(absent)? {
            Location::Register(name) => Place::Register(register(name)?),
            Location::Constant(bits) => Place::Bits(*bits),
            Location::NotUnderstood => {
                return Err(format!(
                    "The DWARF expression that locates `{name}` is not implemented."
                ));
            }
            Location::Memory(base, steps) => {
                let start = match base {
                    Base::Symbol(symbol) => self.symbol(symbol).ok_or_else(absent)??.place,
                    Base::Register(name) => Place::Register(register(name)?),
                };
                let start = if let Place::Memory(address) = start {
                    address
                } else {
                    self.bits(start, ADDRESS)?
                };
                Place::Memory(steps.iter().try_fold(start, |address, step| match *step {
                    Step::Add(offset) => Ok(address.wrapping_add(offset)),
                    Step::Dereference => self.load(address, 8),
                })?)
            }
        };
        self.part(place, 0, &variable.ty, None)
    }

    fn register(&self, name: &str) -> Option<&'s Named> {
        self.registers().find(name, self.prepared.listing.statement(self.call().site).1)
    }

    fn built_in(&self, name: &str) -> Option<Value> {
        let special = match name {
            "true" | "false" => return Some(Value::computed(BOOL, (name == "true").into())),
            "warpSize" => return Some(Value::computed(UNSIGNED, WARP_SIZE as u64)),
            "$thread" => return Some(Value::computed(UNSIGNED, self.thread.into())),
            "$lane" | "%laneid" => Special::Lane,
            "$warp" | "%warpid" => Special::Warp,
            _ => {
                let (vector, axis) = name.split_once('.')?;
                let (_, special) = VECTORS.iter().find(|(names, _)| names.contains(&vector))?;
                special(["x", "y", "z"].iter().position(|&it| it == axis)? as u8)
            }
        };
        let value = special.value(
            &self.prepared.listing.program,
            &self.launched.launch,
            self.block.index(),
            self.thread,
        );
        Some(Value::computed(UNSIGNED, value))
    }

    /// Iterates over the PTX variables in memory: the function's own, and then the module's.
    fn symbols(&self) -> impl Iterator<Item = VariableId> {
        let module = &self.prepared.listing.module;
        let id = self.prepared.listing.function(self.call().site).id;
        let parameters = module.parsed()[id].prototype.parameters.iter().copied();
        let own = module.body(id).statements.iter().filter_map(|it| {
            if let StatementKind::Variable(id) = it.kind { Some(id) } else { None }
        });
        let outer = module.parsed().items.iter().filter_map(|it| {
            if let Item::Variable(id) | Item::External(id) = *it { Some(id) } else { None }
        });
        parameters
            .chain(own)
            .chain(outer)
            .filter(|&id| module.parsed()[id].space != StateSpace::Reg)
    }

    /// Resolves the name of a PTX variable in memory.
    fn symbol(&self, name: &str) -> Option<Answer<Value>> {
        let listing = &self.prepared.listing;
        let call = self.call();
        let module = listing.module.parsed();
        // Without DWARF, a shared variable's source name is still in its mangled one.
        let is_shared = |id: &VariableId| {
            listing.program.shared_offsets.contains_key(id)
                && variable_name(&module[*id].name) == name
        };
        let id = self
            .symbols()
            .find(|&id| module[id].name == name)
            .or_else(|| self.symbols().find(is_shared))?;
        let in_frame =
            listing.program.functions[call.site.function.0 as usize].names.frame_offsets.get(&id);
        let address = match module[id].space {
            StateSpace::Shared => listing
                .program
                .shared_offsets
                .get(&id)
                .map(|&offset| Space::Shared.window() + u64::from(offset)),
            StateSpace::Local | StateSpace::Param => {
                let parameter = self
                    .launched
                    .kernel
                    .parameters()
                    .iter()
                    .find(|it| it.name == name && call.site.function.0 == 0);
                let local = in_frame
                    .map(|offset| Space::Local.window() + u64::from(call.local_base + offset));
                local
                    .or(parameter
                        .map(|parameter| Space::Param.window() + u64::from(parameter.offset)))
            }
            _ => listing
                .module
                .module
                .variables()
                .find(|(it, _)| it.id == id)
                .map(|(it, address)| it.space.window() + address),
        };
        let element = if module[id].ty.is_opaque() { ADDRESS } else { scalar_of(module[id].ty) };
        let ty = module[id]
            .shape()
            .iter()
            .rfold(Type::Scalar(element), |ty, &length| Type::Array(ty.into(), length));
        let value = address.map(|address| Value { ty, place: Place::Memory(address) });
        Some(value.ok_or_else(|| format!("`{name}` has no place in this kernel's memory.")))
    }
}
