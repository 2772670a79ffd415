//! A module's declarations. Every name is resolved to an id.

use std::ops::Index;

use crate::isa::Level;
use crate::{
    Guard, Immediate, Instruction, Linkage, Location, Operand, Section, SourceFile, Span,
    StateSpace, Tuning, Type,
};

#[derive(Clone, Debug, Default)]
pub struct Module {
    pub version: (u32, u32),
    pub target: Target,
    /// In bits.
    pub address_size: u32,
    /// The variables of every scope, registers and parameters included.
    pub variables: Vec<Variable>,
    pub functions: Vec<Function>,
    pub files: Vec<SourceFile>,
    pub sections: Vec<Section>,
    /// The order in which the declarations are printed.
    pub items: Vec<Item>,
    /// For a module cut out of a larger one, each function's number there, from which its address is made.
    /// Otherwise empty.
    pub original_numbers: Vec<u32>,
}

#[derive(Clone, Debug, Default)]
pub struct Target {
    /// 90 for `sm_90a`.
    pub architecture: u32,
    /// Each word of the directive.
    pub names: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum Item {
    Variable(VariableId),
    /// An `.extern` declaration, of a variable that the module may also define.
    External(VariableId),
    /// A function's header alone.
    Declaration(FunctionId),
    Definition(FunctionId),
    Alias(FunctionId),
    Pragma(Vec<String>),
    /// The rest of an `@@DWARF` line.
    Dwarf(String),
}

impl Item {
    /// The function or variable that the item declares or defines.
    pub fn symbol(&self) -> Option<Symbol> {
        match *self {
            Self::Variable(id) | Self::External(id) => Some(Symbol::Variable(id)),
            Self::Declaration(id) | Self::Definition(id) | Self::Alias(id) => {
                Some(Symbol::Function(id))
            }
            Self::Pragma(_) | Self::Dwarf(_) => None,
        }
    }
}

macro_rules! ids {
    ($($(#[$doc:meta])* $id:ident: $owner:ident.$field:ident -> $item:ty;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $id(pub u32);

        impl Index<$id> for $owner {
            type Output = $item;

            fn index(&self, id: $id) -> &$item {
                &self.$field[id.0 as usize]
            }
        }
    )*};
}

ids! {
    /// An index into [`Module::variables`].
    VariableId: Module.variables -> Variable;
    /// An index into [`Module::functions`].
    FunctionId: Module.functions -> Function;
    /// An index into [`Body::labels`].
    LabelId: Body.labels -> Label;
    /// An index into [`Body::locations`].
    LocationId: Body.locations -> Location;
}

impl Module {
    pub fn level(&self) -> Level {
        let is_specific =
            |name: &String| name.starts_with(['s', 'c']) && name.ends_with(['a', 'f']);
        let Target { architecture, ref names } = self.target;
        Level { version: self.version, architecture, is_specific: names.iter().any(is_specific) }
    }

    /// The `.local` and `.reg` variables that code from before the ABI declares outside its functions.
    pub fn thread_variables(&self) -> impl Iterator<Item = VariableId> {
        self.items.iter().filter_map(|item| match *item {
            Item::Variable(id) if matches!(self[id].space, StateSpace::Local | StateSpace::Reg) => {
                Some(id)
            }
            _ => None,
        })
    }

    /// The kernels that have a body.
    pub fn kernels(&self) -> impl Iterator<Item = (FunctionId, &Function)> {
        (0..).map(FunctionId).zip(&self.functions).filter(|(_, f)| f.is_kernel && f.body.is_some())
    }

    pub fn kernel(&self, name: &str) -> Option<FunctionId> {
        self.kernels().find(|(_, kernel)| kernel.name == name).map(|(id, _)| id)
    }

    /// Whether the results and parameters have the same sizes.
    pub(crate) fn same_sizes(&self, a: &Prototype, b: &Prototype) -> bool {
        let size = |&id: &VariableId| self[id].size();
        let same = |a: &[VariableId], b: &[VariableId]| a.iter().map(size).eq(b.iter().map(size));
        same(&a.results, &b.results) && same(&a.parameters, &b.parameters)
    }

    /// The number from which a function's address is made.
    pub fn address_number(&self, id: FunctionId) -> u32 {
        let FunctionId(own) = self.aliasee(id);
        self.original_numbers.get(own as usize).copied().unwrap_or(own)
    }

    /// The function that `id` is an alias of, or else `id` itself.
    pub fn aliasee(&self, id: FunctionId) -> FunctionId {
        self[id].alias_of.unwrap_or(id)
    }
}

#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    /// Of the name.
    pub span: Span,
    pub linkage: Option<Linkage>,
    pub space: StateSpace,
    pub attributes: Attributes,
    pub alignment: Option<u64>,
    /// 1 for a scalar.
    pub lanes: u8,
    pub ty: Type,
    pub pointer: Option<Pointer>,
    /// `N` of `%r<N>`, which declares `%r0` to `%r(N-1)`.
    pub count: Option<u32>,
    /// Outermost first. 0 stands for `[]`.
    pub dimensions: Vec<u64>,
    pub initializer: Option<Initializer>,
}

impl Variable {
    /// In bytes, or `u64::MAX` if that overflows.
    pub fn size(&self) -> u64 {
        self.dimensions
            .iter()
            .fold(self.element_size(), |size, &extent| size.saturating_mul(extent))
    }

    pub fn element_size(&self) -> u64 {
        u64::from(self.ty.bytes()) * u64::from(self.lanes)
    }

    /// The functions whose addresses its initializer holds.
    pub fn listed_functions(&self) -> impl Iterator<Item = FunctionId> {
        self.initial_symbols().filter_map(|symbol| match symbol {
            Symbol::Function(id) => Some(id),
            Symbol::Variable(_) => None,
        })
    }

    /// The functions and variables whose addresses its initializer holds.
    pub fn initial_symbols(&self) -> impl Iterator<Item = Symbol> {
        let values = match &self.initializer {
            Some(Initializer::Values(values)) => &values[..],
            _ => &[],
        };
        values.iter().filter_map(|(_, value)| match value {
            Initial::Address { symbol, .. } => Some(*symbol),
            Initial::Immediate(_) => None,
        })
    }

    /// The declared alignment, and at least that of an element.
    pub fn align(&self) -> u64 {
        self.alignment.unwrap_or(1).max(self.element_size())
    }

    /// The extent of each level of braces in an initializer.
    pub fn shape(&self) -> Vec<u64> {
        self.dimensions
            .iter()
            .copied()
            .chain((self.lanes > 1).then_some(self.lanes.into()))
            .collect()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attributes {
    pub managed: bool,
    pub unified: Option<(u64, u64)>,
}

/// What `.ptr` says about the memory that a kernel parameter points to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pointer {
    pub space: Option<StateSpace>,
    pub alignment: Option<u64>,
}

#[derive(Clone, Debug)]
pub enum Initializer {
    /// Scalars with their positions in the flattened variable, ascending. The others are zero.
    Values(Vec<(u64, Initial)>),
    /// The fields of a texture, sampler or surface.
    Fields(Vec<(String, String)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Initial {
    Immediate(Immediate),
    /// With `byte`, that one byte of the address, as in `0xFF00(symbol)`.
    Address {
        symbol: Symbol,
        generic: bool,
        offset: i64,
        byte: Option<u8>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    Variable(VariableId),
    Function(FunctionId),
}

#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    /// Of the name.
    pub span: Span,
    pub linkage: Option<Linkage>,
    pub is_kernel: bool,
    pub attributes: Attributes,
    pub prototype: Prototype,
    pub alias_of: Option<FunctionId>,
    pub body: Option<Body>,
}

#[derive(Clone, Debug, Default)]
pub struct Prototype {
    pub results: Vec<VariableId>,
    pub parameters: Vec<VariableId>,
    pub tuning: Vec<(Tuning, Vec<u32>)>,
    pub pragmas: Vec<String>,
    /// The quoted names and the numbers of `.language`.
    pub languages: Vec<String>,
}

impl Prototype {
    pub fn tuning(&self, wanted: Tuning) -> Option<&[u32]> {
        self.tuning.iter().find(|(kind, _)| *kind == wanted).map(|(_, values)| &values[..])
    }
}

#[derive(Clone, Debug, Default)]
pub struct Body {
    /// Nested scopes are flat here, between `Open` and `Close`.
    pub statements: Vec<Statement>,
    pub labels: Vec<Label>,
    pub locations: Vec<Location>,
    /// Of the closing brace.
    pub end: Span,
}

#[derive(Clone, Debug)]
pub struct Label {
    pub name: String,
    pub kind: LabelKind,
}

#[derive(Clone, Debug)]
pub enum LabelKind {
    Code,
    BranchTargets(Vec<LabelId>),
    CallTargets(Vec<FunctionId>),
    CallPrototype(Box<Prototype>),
}

#[derive(Clone, Debug)]
pub struct Statement {
    pub kind: StatementKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum StatementKind {
    Instruction(Instruction),
    Unknown(Box<UnknownInstruction>),
    Label(LabelId),
    Variable(VariableId),
    Location(LocationId),
    Pragma(Vec<String>),
    Open,
    Close,
}

/// An instruction, or a form of one, that [`crate::isa`] does not declare.
#[derive(Clone, Debug)]
pub struct UnknownInstruction {
    pub guard: Option<Guard>,
    /// With its modifiers.
    pub name: String,
    /// As written.
    pub operands: String,
    /// The registers, variables and functions that the operands name.
    pub mentions: Vec<Operand>,
}
