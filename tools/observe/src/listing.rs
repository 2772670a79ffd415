//! A decoded program, joined to its module's statements and to its regions.

use std::ops::Range;
use std::sync::Arc;

use ptx_parser as ptx;
use ptxrun_analysis::{BlockId, Cfg, Dominators, RegionTree};
use ptxrun_machine::program::{Function, Instruction, Program, Site};
use rustc_hash::FxHashMap;

use crate::text::source_name;
use crate::{ModuleListing, Position};
use ptxrun_machine::program;

pub struct Listing {
    /// A number that is unique within the process.
    pub number: usize,
    pub module: Arc<ModuleListing>,
    pub program: Arc<Program>,
    /// A listing for each function of the program.
    pub functions: Vec<FunctionListing>,
    /// The number of instructions in all functions.
    pub length: usize,
}

pub struct FunctionListing {
    pub id: ptx::FunctionId,
    /// The function's name, as it is in the source.
    pub name: String,
    /// The [`Listing::index`] of its first instruction.
    pub first: usize,
    pub blocks: Vec<Range<u32>>,
    pub cfg: Cfg,
    pub dominators: Dominators,
    pub tree: RegionTree,
    /// For each decoded instruction, whether a PTX instruction starts with it.
    pub starts: Vec<bool>,
}

impl FunctionListing {
    fn new(module: &ModuleListing, id: ptx::FunctionId, function: &Function, first: usize) -> Self {
        let (blocks, cfg) = function.blocks();
        let brace = module.body(id).statements.len() as u32;
        let prologue = function.names.prologue as usize;
        let starts = function.body.iter().enumerate().map(|(pc, &Instruction { origin, .. })| {
            let is_new = pc == prologue || pc > prologue && function.body[pc - 1].origin != origin;
            is_new && (origin == brace || module.is_instruction(id, origin))
        });
        Self {
            id,
            name: source_name(&function.name),
            first,
            starts: starts.collect(),
            dominators: Dominators::of(&cfg),
            tree: RegionTree::new(&cfg),
            blocks,
            cfg,
        }
    }

    pub fn block_of(&self, pc: u32) -> BlockId {
        BlockId::new(self.blocks.partition_point(|block| block.end <= pc))
    }
}

impl Listing {
    pub fn new(number: usize, module: Arc<ModuleListing>, program: Arc<Program>) -> Self {
        let all = (0..).map(ptx::FunctionId).zip(&module.parsed().functions);
        let ids: FxHashMap<_, _> =
            all.filter(|(_, it)| it.body.is_some()).map(|(id, it)| (&it.name, id)).collect();
        let mut length = 0;
        let functions = program.functions.iter().map(|function| {
            length += function.body.len();
            FunctionListing::new(
                &module,
                ids[&function.name],
                function,
                length - function.body.len(),
            )
        });
        Self { number, functions: functions.collect(), module, program, length }
    }

    #[inline]
    pub fn function(&self, site: Site) -> &FunctionListing {
        &self.functions[site.function.0 as usize]
    }

    /// Returns the index of an instruction among those of all functions.
    #[inline]
    pub fn index(&self, site: Site) -> usize {
        self.function(site).first + site.pc as usize
    }

    /// Returns all instructions, in the order of [`Self::index`].
    pub fn sites(&self) -> impl Iterator<Item = Site> {
        let all = (0..).map(program::FunctionId).zip(&self.program.functions);
        all.flat_map(|(function, it)| {
            (0..it.body.len() as u32).map(move |pc| Site { function, pc })
        })
    }

    pub fn instruction(&self, site: Site) -> &Instruction {
        &self.program.functions[site.function.0 as usize].body[site.pc as usize]
    }

    pub fn is_start(&self, site: Site) -> bool {
        self.function(site).starts[site.pc as usize]
    }

    /// Returns the first decoded instruction of the PTX instruction that `site` belongs to.
    pub fn start_of(&self, site: Site) -> Site {
        let start =
            self.function(site).starts[..=site.pc as usize].iter().rposition(|&starts| starts);
        Site { pc: start.map_or(site.pc, |pc| pc as u32), ..site }
    }

    /// Iterates over a function's PTX instructions. Each comes as its statement, a decoded instruction
    /// that runs exactly when it does, and all that it has decoded to.
    pub fn ptx_instructions(
        &self,
        function: program::FunctionId,
    ) -> impl Iterator<Item = (u32, Site, &[Instruction])> {
        let id = self.functions[function.0 as usize].id;
        let Function { body, names, .. } = &self.program.functions[function.0 as usize];
        let prologue = names.prologue as usize;
        let has_label = move |from: u32, to: u32| {
            let statements = &self.module.body(id).statements[from as usize..to as usize];
            statements.iter().any(|it| matches!(it.kind, ptx::StatementKind::Label(_)))
        };
        self.module.instructions(id).map(move |statement| {
            let [pc, end] = [statement, statement + 1]
                .map(|at| body.partition_point(|it| it.origin < at).max(prologue));
            // One that decodes to nothing, such as a cache hint, goes with a neighbour in its basic block.
            let goes_with_next = body
                .get(pc)
                .is_some_and(|next| pc == prologue || !has_label(statement, next.origin));
            (
                statement,
                Site { function, pc: (pc - usize::from(!goes_with_next)) as u32 },
                &body[pc..end],
            )
        })
    }

    /// Returns the PTX statement of an instruction. A function's prologue counts as the statement
    /// that follows it.
    pub fn statement(&self, site: Site) -> (ptx::FunctionId, u32) {
        let function = self.function(site);
        let first = function.starts.iter().position(|&starts| starts).unwrap_or(0) as u32;
        (function.id, self.instruction(Site { pc: site.pc.max(first), ..site }).origin)
    }

    pub fn ptx_line(&self, site: Site) -> u32 {
        let (function, statement) = self.statement(site);
        self.module.ptx_line(function, statement)
    }

    pub fn ptx_text(&self, site: Site) -> String {
        let (function, statement) = self.statement(site);
        self.module.ptx_text(function, statement)
    }

    pub fn positions(&self, site: Site) -> Vec<Position> {
        let (function, statement) = self.statement(site);
        self.module.positions(function, statement)
    }
}
