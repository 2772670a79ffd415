//! Parses a function's statements, and resolves its labels, which may be used before they are
//! defined.

use rustc_hash::FxHashMap;

use super::lex::starts_name;
use super::{Parser, Result, redeclared};
use crate::{
    Body, Error, Label, LabelId, LabelKind, Linkage, Opcode, Operand, Span, StateSpace, Statement,
    StatementKind,
};

const MAX_SCOPE_DEPTH: usize = 256;
const MAX_STATEMENTS: usize = 500_000;

/// The labels of the current body. Uses are resolved once the body ends, so this keeps the whole
/// tree of scopes, numbered in the order in which they open.
#[derive(Default)]
pub struct Labels<'a> {
    /// The parent of scope `n` is at index `n - 1`. Scope 0 is the outermost, and has none.
    parents: Vec<usize>,
    /// The number of the current scope.
    scope: usize,
    /// The labels by their scope and name.
    defined: FxHashMap<(usize, &'a str), LabelId>,
    /// The scope, name and span of each use. Until the body ends, a `LabelId` in an operand or a
    /// `.branchtargets` list is an index into this.
    uses: Vec<(usize, &'a str, Span)>,
}

impl Labels<'_> {
    fn parent(&self, scope: usize) -> Option<usize> {
        scope.checked_sub(1).map(|at| self.parents[at])
    }
}

impl<'a> Parser<'a> {
    /// Parses a body from after its opening brace.
    pub fn body(&mut self) -> Result<Body> {
        let mut body = Body::default();
        let mut positions = FxHashMap::default();
        let mut depth = 0;
        self.labels = Labels::default();
        loop {
            let start = self.at;
            if body.statements.len() > MAX_STATEMENTS {
                return self.fail(
                    start,
                    format!("the function has more than {MAX_STATEMENTS} statements"),
                );
            }
            let kind = if starts_name(self.peek()) {
                let (name, span) = self.name()?;
                if self.eat(b':') {
                    self.label(name, span, &mut body)?
                } else {
                    self.instruction(None, start)?
                }
            } else if self.eat(b'@') {
                let guard = self.guard()?;
                let name_start = self.at;
                self.try_name().ok_or_else(|| self.expected("an instruction"))?;
                self.instruction(Some(guard), name_start)?
            } else if self.eat_word(".loc") {
                StatementKind::Location(self.location(&mut body.locations, &mut positions)?)
            } else if self.eat(b'{') {
                depth += 1;
                if depth > MAX_SCOPE_DEPTH {
                    return self
                        .fail(start, format!("more than {MAX_SCOPE_DEPTH} scopes are nested"));
                }
                self.scopes.open();
                self.labels.parents.push(self.labels.scope);
                self.labels.scope = self.labels.parents.len();
                StatementKind::Open
            } else if self.eat(b'}') {
                let Some(parent) = self.labels.parent(self.labels.scope) else {
                    body.end = self.span_from(start);
                    return self.resolve_labels(body);
                };
                depth -= 1;
                self.scopes.close();
                self.labels.scope = parent;
                StatementKind::Close
            } else if self.eat_word(".pragma") {
                StatementKind::Pragma(self.pragma()?)
            } else {
                self.declaration(&mut body)?;
                continue;
            };
            body.statements.push(Statement { kind, span: self.span_from(start) });
        }
    }

    /// Parses a variable declaration, an empty statement, or a directive that gives no statement.
    fn declaration(&mut self, body: &mut Body) -> Result<()> {
        if self.eat(b';') {
            return Ok(());
        }
        if self.eat_word(".file") {
            return self.file();
        }
        if self.eat_word(".loc_intermediate") {
            return self.position().map(drop);
        }
        let start = self.at;
        let linkage = self.keyword(Linkage::from_name);
        let space = self.keyword(StateSpace::from_name);
        let space = space.ok_or_else(|| self.expected("an instruction, a declaration or `}`"))?;
        for id in self.variables(linkage, space)? {
            body.statements
                .push(Statement { kind: StatementKind::Variable(id), span: self.span_from(start) });
        }
        Ok(())
    }

    /// Defines a label, and parses the directive that it names, if there is one.
    fn label(&mut self, name: &'a str, span: Span, body: &mut Body) -> Result<StatementKind> {
        let id = LabelId(body.labels.len() as u32);
        if self.labels.defined.insert((self.labels.scope, name), id).is_some() {
            return Err(redeclared(name, span));
        }
        let kind = if self.eat_word(".branchtargets") {
            LabelKind::BranchTargets(self.separated(Self::label_use)?)
        } else if self.eat_word(".calltargets") {
            LabelKind::CallTargets(self.separated(Self::function_name)?)
        } else if self.eat_word(".callprototype") {
            self.scopes.open();
            let (.., prototype) = self.prototype()?;
            self.scopes.close();
            LabelKind::CallPrototype(Box::new(prototype))
        } else {
            LabelKind::Code
        };
        if !matches!(kind, LabelKind::Code) {
            self.expect(b';')?;
        }
        body.labels.push(Label { name: name.into(), kind });
        Ok(StatementKind::Label(id))
    }

    /// Parses the use of a label, and returns a provisional id that `resolve_labels` replaces.
    pub fn label_use(&mut self) -> Result<LabelId> {
        let start = self.at;
        let name = self.try_name().ok_or_else(|| self.expected("a label"))?;
        self.labels.uses.push((self.labels.scope, name, self.span_from(start)));
        Ok(LabelId(self.labels.uses.len() as u32 - 1))
    }

    /// Replaces each provisional id by the innermost visible label of that name, and checks that
    /// the label is of the kind that its user needs.
    fn resolve_labels(&self, mut body: Body) -> Result<Body> {
        let resolve = |labels: &[Label], used: LabelId, user: Opcode| {
            let (scope, name, span) = self.labels.uses[used.0 as usize];
            let mut outwards =
                std::iter::successors(Some(scope), |&scope| self.labels.parent(scope));
            let Some(&id) = outwards.find_map(|scope| self.labels.defined.get(&(scope, name)))
            else {
                return Err(Error { message: format!("the label `{name}` is not defined"), span });
            };
            let wanted = match (user, &labels[id.0 as usize].kind) {
                (Opcode::Bra, LabelKind::Code)
                | (Opcode::Brx, LabelKind::BranchTargets(_))
                | (Opcode::Call, LabelKind::CallTargets(_) | LabelKind::CallPrototype(_)) => {
                    return Ok(id);
                }
                (Opcode::Brx, _) => "a `.branchtargets` list",
                (Opcode::Call, _) => "a `.callprototype` or `.calltargets` list",
                _ => "a place in the code",
            };
            Err(Error { message: format!("`{name}` is not {wanted}"), span })
        };
        for statement in &mut body.statements {
            if let StatementKind::Instruction(instruction) = &mut statement.kind
                && let Some(Operand::Label(label)) = instruction.operands.last_mut()
            {
                *label = resolve(&body.labels, *label, instruction.mnemonic.opcode())?;
            }
        }
        for at in 0..body.labels.len() {
            if let LabelKind::BranchTargets(uses) = &body.labels[at].kind {
                let targets = uses.iter().map(|&used| resolve(&body.labels, used, Opcode::Bra));
                body.labels[at].kind = LabelKind::BranchTargets(targets.collect::<Result<_>>()?);
            }
        }
        Ok(body)
    }
}
