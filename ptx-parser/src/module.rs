//! A module's declarations. Every name is resolved to an id.

use std::ops::Index;

use crate::isa::Level;
use crate::{
    Guard, Immediate, Instruction, Linkage, Location, Operand, Section, SourceFile, Span,
    StateSpace, Tuning, Type,
};

/// A parsed PTX module. Index it with a [`VariableId`] or a [`FunctionId`].
#[derive(Clone, Debug, Default)]
pub struct Module {
    /// The major and minor numbers of `.version`.
    pub version: (u32, u32),
    pub target: Target,
    /// The width of an address in bits: 32 or 64.
    pub address_size: u32,
    /// The variables of every scope, registers and parameters included.
    pub variables: Vec<Variable>,
    pub functions: Vec<Function>,
    pub files: Vec<SourceFile>,
    pub sections: Vec<Section>,
    /// The top-level declarations, in the order in which they are printed.
    pub items: Vec<Item>,
    /// In an [excerpt](crate::outline::Excerpt), each function's index in the whole module, so that
    /// a function has one address in all excerpts. In any other module this is empty.
    pub original_numbers: Vec<u32>,
}

/// A `.target` directive.
#[derive(Clone, Debug, Default)]
pub struct Target {
    /// The architecture's number, such as 90 for `sm_90a`.
    pub architecture: u32,
    /// The directive's words as they are written, such as `sm_90a` and `debug`.
    pub names: Vec<String>,
}

/// A declaration or directive outside any function.
#[derive(Clone, Debug)]
pub enum Item {
    Variable(VariableId),
    /// An `.extern` declaration, of a variable that the module may also define.
    External(VariableId),
    /// A function's header without a body.
    Declaration(FunctionId),
    Definition(FunctionId),
    /// An `.alias` directive. The id is that of the alias, and not of its target.
    Alias(FunctionId),
    Pragma(Vec<String>),
    /// The rest of an `@@DWARF` line.
    Dwarf(String),
}

impl Item {
    /// Returns the function or variable that the item declares or defines.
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

/// Declares index types, each of which indexes one vector of its owner.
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
    /// Returns the version and target that the module's header declares.
    pub fn level(&self) -> Level {
        let is_specific =
            |name: &String| name.starts_with(['s', 'c']) && name.ends_with(['a', 'f']);
        let Target { architecture, ref names } = self.target;
        Level { version: self.version, architecture, is_specific: names.iter().any(is_specific) }
    }

    /// Returns the `.local` and `.reg` variables that are declared outside any function, as only
    /// code from before the ABI (PTX 3.0) may do.
    pub fn thread_variables(&self) -> impl Iterator<Item = VariableId> {
        self.items.iter().filter_map(|item| match *item {
            Item::Variable(id) if matches!(self[id].space, StateSpace::Local | StateSpace::Reg) => {
                Some(id)
            }
            _ => None,
        })
    }

    /// Returns the kernels that have a body.
    pub fn kernels(&self) -> impl Iterator<Item = (FunctionId, &Function)> {
        (0..).map(FunctionId).zip(&self.functions).filter(|(_, f)| f.is_kernel && f.body.is_some())
    }

    /// Finds a kernel that has a body by its exact, mangled name.
    pub fn kernel(&self, name: &str) -> Option<FunctionId> {
        self.kernels().find(|(_, kernel)| kernel.name == name).map(|(id, _)| id)
    }

    /// Returns whether two prototypes agree in the number and sizes of their results and
    /// parameters.
    pub(crate) fn same_sizes(&self, a: &Prototype, b: &Prototype) -> bool {
        let size = |&id: &VariableId| self[id].size();
        let same = |a: &[VariableId], b: &[VariableId]| a.iter().map(size).eq(b.iter().map(size));
        same(&a.results, &b.results) && same(&a.parameters, &b.parameters)
    }

    /// Returns the number from which a function's address is made. An alias has its target's
    /// number, and a function of an excerpt has the number that it has in the whole module.
    pub fn address_number(&self, id: FunctionId) -> u32 {
        let FunctionId(own) = self.aliasee(id);
        self.original_numbers.get(own as usize).copied().unwrap_or(own)
    }

    /// Returns the function that `id` is an alias of, or else `id` itself.
    pub fn aliasee(&self, id: FunctionId) -> FunctionId {
        self[id].alias_of.unwrap_or(id)
    }
}

/// The declaration of a variable, a register or a parameter.
#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    /// The span of the name.
    pub span: Span,
    /// The linkage, or `None` for a variable that other modules cannot see.
    pub linkage: Option<Linkage>,
    pub space: StateSpace,
    pub attributes: Attributes,
    /// The value of `.align`, in bytes. [`Self::align`] gives the alignment that applies.
    pub alignment: Option<u64>,
    /// The vector length that `.v2`, `.v4` or `.v8` gives, or 1 for a scalar.
    pub lanes: u8,
    pub ty: Type,
    pub pointer: Option<Pointer>,
    /// The `N` of `%r<N>`, which declares the registers `%r0` to `%r(N-1)` as one variable.
    pub count: Option<u32>,
    /// An array's extents, outermost first. An extent of 0 stands for `[]`.
    pub dimensions: Vec<u64>,
    pub initializer: Option<Initializer>,
}

impl Variable {
    /// Returns the size in bytes, or `u64::MAX` if that overflows.
    pub fn size(&self) -> u64 {
        self.dimensions
            .iter()
            .fold(self.element_size(), |size, &extent| size.saturating_mul(extent))
    }

    /// Returns the size in bytes of one array element, which may be a vector.
    pub fn element_size(&self) -> u64 {
        u64::from(self.ty.bytes()) * u64::from(self.lanes)
    }

    /// Returns the functions whose addresses the initializer holds.
    pub fn listed_functions(&self) -> impl Iterator<Item = FunctionId> {
        self.initial_symbols().filter_map(|symbol| match symbol {
            Symbol::Function(id) => Some(id),
            Symbol::Variable(_) => None,
        })
    }

    /// Returns the functions and variables whose addresses the initializer holds.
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

    /// Returns the alignment in bytes: the declared one, but at least an element's size.
    pub fn align(&self) -> u64 {
        self.alignment.unwrap_or(1).max(self.element_size())
    }

    /// Returns the extent of each level of braces in an initializer: the array's dimensions, and
    /// then the vector's length.
    pub fn shape(&self) -> Vec<u64> {
        self.dimensions
            .iter()
            .copied()
            .chain((self.lanes > 1).then_some(self.lanes.into()))
            .collect()
    }
}

/// The contents of an `.attribute(..)` directive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attributes {
    pub managed: bool,
    /// The high and low halves of the identifier in `.unified(high, low)`.
    pub unified: Option<(u64, u64)>,
}

/// What `.ptr` says about the memory that a kernel parameter points to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pointer {
    pub space: Option<StateSpace>,
    pub alignment: Option<u64>,
}

/// What follows the `=` in a variable's definition.
#[derive(Clone, Debug)]
pub enum Initializer {
    /// Scalars, each with its index in the flattened variable, in ascending order. The scalars that
    /// are not listed are zero.
    Values(Vec<(u64, Initial)>),
    /// The names and values of the fields of a texture, sampler or surface.
    Fields(Vec<(String, String)>),
}

/// The initial value of one scalar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Initial {
    Immediate(Immediate),
    /// The address of a symbol, plus `offset` bytes.
    Address {
        symbol: Symbol,
        /// Whether it is a generic address, and not one in the symbol's own state space.
        generic: bool,
        offset: i64,
        /// The one byte of the address that a mask selects: 1 for `0xFF00(symbol)`.
        byte: Option<u8>,
    },
}

/// What a name stands for, unless it is a label or a special register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    Variable(VariableId),
    Function(FunctionId),
}

/// A kernel or a device function. All declarations of one name share one `Function`.
#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    /// The span of the name, in the definition if there is one.
    pub span: Span,
    /// The linkage, or `None` for a function that other modules cannot see.
    pub linkage: Option<Linkage>,
    pub is_kernel: bool,
    pub attributes: Attributes,
    pub prototype: Prototype,
    pub alias_of: Option<FunctionId>,
    pub body: Option<Body>,
}

/// A function's signature, with the directives that follow it.
#[derive(Clone, Debug, Default)]
pub struct Prototype {
    pub results: Vec<VariableId>,
    pub parameters: Vec<VariableId>,
    /// The performance-tuning directives, each with its numbers.
    pub tuning: Vec<(Tuning, Vec<u32>)>,
    pub pragmas: Vec<String>,
    /// The quoted names and the numbers of `.language`.
    pub languages: Vec<String>,
}

impl Prototype {
    /// Returns the numbers of a performance-tuning directive, if the function has it.
    pub fn tuning(&self, wanted: Tuning) -> Option<&[u32]> {
        self.tuning.iter().find(|(kind, _)| *kind == wanted).map(|(_, values)| &values[..])
    }
}

/// A function's code. Index it with a [`LabelId`] or a [`LocationId`].
#[derive(Clone, Debug, Default)]
pub struct Body {
    /// The statements in one flat list. A nested scope lies between an `Open` and a `Close`.
    pub statements: Vec<Statement>,
    pub labels: Vec<Label>,
    pub locations: Vec<Location>,
    /// The span of the closing brace.
    pub end: Span,
}

/// The definition of a label. Labels in different scopes may have the same name.
#[derive(Clone, Debug)]
pub struct Label {
    pub name: String,
    pub kind: LabelKind,
}

/// What a label names: a place in the code, or the directive that follows it.
#[derive(Clone, Debug)]
pub enum LabelKind {
    Code,
    BranchTargets(Vec<LabelId>),
    CallTargets(Vec<FunctionId>),
    CallPrototype(Box<Prototype>),
}

/// An instruction, label, declaration, directive or brace within a body.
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
    /// The `{` that starts a nested scope.
    Open,
    /// The `}` that ends a nested scope.
    Close,
}

/// An instruction, or a form of one, that [`crate::isa`] does not declare. It is no parse error, so
/// that the kernels which do not reach it can still run.
#[derive(Clone, Debug)]
pub struct UnknownInstruction {
    pub guard: Option<Guard>,
    /// The instruction's name with its suffixes.
    pub name: String,
    /// The text of the operands, as it is written.
    pub operands: String,
    /// The registers, variables and functions that the operands name.
    pub mentions: Vec<Operand>,
}

impl UnknownInstruction {
    /// Whether it takes a multicast address. A device without multicast has no such address, so a
    /// kernel that holds the instruction can run there, as long as no thread comes to it.
    pub fn needs_multicast(&self) -> bool {
        self.name.starts_with("multimem.")
    }
}
