//! Parses an expression into a tree, by recursive descent with precedence climbing.

use ptxrun_machine::space::Space;
use ptxrun_observe::dwarf::{Encoding, Scalar, Type};

use super::{ADDRESS, INT, LONG, UNSIGNED};
use crate::Answer;

/// The most nodes of a tree, which bounds the recursion over it.
const MAX_NODES: u32 = 256;

/// The binary operators by precedence, loosest first. As in gdb, `a@n` is the array of `n` elements
/// that starts with `a`.
const OPERATORS: [&[&str]; 11] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<=", ">=", "<", ">"],
    &["<<", ">>"],
    &["@"],
    &["+", "-"],
    &["*", "/", "%"],
];

#[derive(Clone, Debug)]
pub enum Node {
    Constant(Scalar, u64),
    Name(String),
    Unary(char, Box<Node>),
    Binary(&'static str, Box<[Node; 2]>),
    Member(Box<Node>, String),
    /// A cast. If it names a state space, the operand is an address in that space.
    Cast(Type, Option<Space>, Box<Node>),
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    nodes: u32,
}

pub fn parse(text: &str) -> Answer<Node> {
    let mut parser = Parser { text, rest: text, nodes: 0 };
    let root = parser.binary(0)?;
    match parser.rest.trim_start() {
        "" => Ok(root),
        rest if rest.starts_with('=') => {
            Err("Write `==` to compare, or use `set` to assign.".into())
        }
        _ => Err(parser.expected("an operator")),
    }
}

fn type_named(words: &str) -> Option<Type> {
    use Encoding::*;
    let words = words
        .split_whitespace()
        .filter(|word| !["const", "volatile"].contains(word))
        .collect::<Vec<_>>()
        .join(" ");
    let (encoding, bytes) = match &*words {
        "void" => return Some(Type::Void),
        "bool" => (Boolean, 1),
        "char" | "signed char" | "s8" | "int8_t" => (Signed, 1),
        "unsigned char" | "u8" | "uint8_t" => (Unsigned, 1),
        "short" | "s16" | "int16_t" => (Signed, 2),
        "unsigned short" | "u16" | "uint16_t" => (Unsigned, 2),
        "int" | "s32" | "int32_t" => (Signed, 4),
        "unsigned" | "unsigned int" | "u32" | "uint32_t" => (Unsigned, 4),
        "long" | "long long" | "s64" | "int64_t" => (Signed, 8),
        "unsigned long" | "unsigned long long" | "u64" | "uint64_t" | "size_t" => (Unsigned, 8),
        "half" | "__half" | "f16" => (Float, 2),
        "__nv_bfloat16" | "bf16" => (BrainFloat, 2),
        "float" | "f32" => (Float, 4),
        "double" | "f64" => (Float, 8),
        _ => return None,
    };
    Some(Type::Scalar(Scalar { encoding, bytes }))
}

/// Parses a literal as C does, or one of PTX's hexadecimal floats such as `0f3f800000`.
fn number(text: &str) -> Option<Node> {
    let text = text.to_ascii_lowercase();
    let float = |bytes, bits| Node::Constant(Scalar { encoding: Encoding::Float, bytes }, bits);
    let (radix, digits) = match text.split_at_checked(2) {
        Some(("0f", bits)) if bits.len() == 8 => {
            return Some(float(4, u64::from_str_radix(bits, 16).ok()?));
        }
        Some(("0d", bits)) if bits.len() == 16 => {
            return Some(float(8, u64::from_str_radix(bits, 16).ok()?));
        }
        Some(("0x", digits)) => (16, digits),
        Some(("0b", digits)) => (2, digits),
        _ if text.contains(['.', 'e']) => {
            return Some(match text.strip_suffix('f') {
                Some(single) => float(4, single.parse::<f32>().ok()?.to_bits().into()),
                None => float(8, text.parse::<f64>().ok()?.to_bits()),
            });
        }
        _ => (if text.starts_with('0') { 8 } else { 10 }, &*text),
    };
    let value = u64::from_str_radix(digits.trim_end_matches(['u', 'l']), radix).ok()?;
    let is_unsigned = digits.contains('u');
    let is_long = digits.contains('l');
    let scalar = match value {
        ..=0x7fff_ffff if !is_unsigned && !is_long => INT,
        ..=0xffff_ffff if !is_long && (is_unsigned || radix != 10) => UNSIGNED,
        ..=0x7fff_ffff_ffff_ffff if !is_unsigned => LONG,
        _ => ADDRESS,
    };
    Some(Node::Constant(scalar, value))
}

impl<'a> Parser<'a> {
    fn expected(&self, what: &str) -> String {
        match self.rest.trim_start() {
            "" if self.text.is_empty() => {
                "An expression is needed here, such as `%r1` or `a[i] + 1`.".into()
            }
            "" => format!("Expected {what} at the end of `{}`.", self.text),
            rest => format!("Expected {what} before `{rest}`."),
        }
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Answer<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    fn count_node(&mut self) -> Answer<()> {
        self.nodes += 1;
        if self.nodes > MAX_NODES { Err("The expression is too long.".into()) } else { Ok(()) }
    }

    /// Consumes the longest prefix in which each character passes, given the text before it.
    fn take(&mut self, passes: impl Fn(&str, char) -> bool) -> &'a str {
        let rest = self.rest.trim_start();
        let end = rest
            .char_indices()
            .find(|&(at, it)| !passes(&rest[..at], it))
            .map_or(rest.len(), |(at, _)| at);
        self.rest = &rest[end..];
        &rest[..end]
    }

    fn name(&mut self) -> &'a str {
        self.take(|before, it| {
            it.is_alphanumeric() || "_$".contains(it) || it == '%' && before.is_empty()
        })
    }

    /// Parses operands joined by operators of the level `loosest` or tighter.
    fn binary(&mut self, loosest: usize) -> Answer<Node> {
        let mut left = self.unary()?;
        loop {
            let all = OPERATORS
                .iter()
                .enumerate()
                .flat_map(|(level, all)| all.iter().map(move |&it| (level, it)));
            let next = all
                .filter(|(_, it)| self.rest.trim_start().starts_with(it))
                .max_by_key(|(_, it)| it.len());
            let Some((level, operator)) = next.filter(|&(level, _)| level >= loosest) else {
                return Ok(left);
            };
            self.eat(operator);
            left = Node::Binary(operator, Box::new([left, self.binary(level + 1)?]));
        }
    }

    fn unary(&mut self) -> Answer<Node> {
        self.count_node()?;
        if let Some(operator) = "-!~*&".chars().find(|it| self.eat(it.encode_utf8(&mut [0; 4]))) {
            return Ok(Node::Unary(operator, self.unary()?.into()));
        }
        if let Some((ty, space)) = self.cast() {
            return Ok(Node::Cast(ty, space, self.unary()?.into()));
        }
        let mut node = self.primary()?;
        loop {
            self.count_node()?;
            node = if self.eat("[") {
                let mut element = Node::Binary("[]", Box::new([node, self.binary(0)?]));
                // As in Python, `a[i, j]` is `a[i][j]`.
                while self.eat(",") {
                    self.count_node()?;
                    element = Node::Binary("[]", Box::new([element, self.binary(0)?]));
                }
                self.expect("]").map(|()| element)?
            } else if self.eat(".") || self.eat("->") {
                match self.name() {
                    "" => return Err(self.expected("a member's name")),
                    member => Node::Member(node.into(), member.into()),
                }
            } else {
                return Ok(node);
            };
        }
    }

    /// Parses a cast such as `(float)` or `(@shared int *)`, if one comes next.
    fn cast(&mut self) -> Option<(Type, Option<Space>)> {
        let (inside, rest) = self.rest.trim_start().strip_prefix('(')?.split_once(')')?;
        // `(f32) + 1` is about a register with such a name.
        rest.trim_start().chars().next().filter(|next| !"+/<>=|^)]@.[".contains(*next))?;
        let spaces = [
            ("@shared", Space::Shared),
            ("@local", Space::Local),
            ("@const", Space::Const),
            ("@param", Space::Param),
            ("@global", Space::Global),
        ];
        let space = spaces
            .iter()
            .find_map(|&(word, space)| Some((space, inside.trim_start().strip_prefix(word)?)));
        let inside = space.map_or(inside, |(_, inside)| inside);
        let name = inside.trim_end_matches(['*', ' ']);
        let ty = inside[name.len()..]
            .matches('*')
            .take(8)
            .fold(type_named(name)?, |ty, _| Type::Pointer(ty.into()));
        self.rest = rest;
        Some((ty, space.map(|(space, _)| space)))
    }

    fn primary(&mut self) -> Answer<Node> {
        if self.eat("(") {
            let inner = self.binary(0)?;
            return self.expect(")").map(|()| inner);
        }
        if let [b'\'', character @ ..=127, b'\'', ..] = self.rest.trim_start().as_bytes() {
            self.rest = &self.rest.trim_start()[3..];
            return Ok(Node::Constant(INT, (*character).into()));
        }
        if self.rest.trim_start().starts_with(|it: char| it.is_ascii_digit() || it == '.') {
            let is_exponent = |before: &str| {
                before.ends_with(['e', 'E']) && !before.contains(['x', 'X', 'f', 'F', 'd', 'D'])
            };
            let text = self.take(|before, it| {
                it.is_ascii_alphanumeric() || it == '.' || "+-".contains(it) && is_exponent(before)
            });
            return number(text).ok_or_else(|| format!("`{text}` is not a number."));
        }
        match self.name() {
            "" => Err(self.expected("a name or a number")),
            name => Ok(Node::Name(name.into())),
        }
    }
}
