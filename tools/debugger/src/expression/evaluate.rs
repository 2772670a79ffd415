//! Gives an expression its value in one thread, and works out what an assignment changes.

use ptxrun_machine::space::{Space, WINDOW_BYTES};
use ptxrun_observe::dwarf::{Encoding, Member, Scalar, Type};

use super::arithmetic::{self, Number};
use super::parse::Node;
use super::{ADDRESS, BOOL, Expression, LONG, Place, Scope, Value, show_address};
use crate::time::{Cell, Edit};
use crate::{Answer, suggestion};

/// The deepest walk through members. It also ends one where damaged types hold themselves.
pub const MAX_NESTING: u32 = 12;
/// The number of members beyond which base classes are not expanded, since in damaged DWARF a
/// structure may hold itself.
const MAX_MEMBERS: usize = 1 << 14;

fn pointer(to: Type, address: u64) -> Value {
    Value { ty: Type::Pointer(to.into()), place: Place::Bits(address) }
}

impl Scope<'_, '_> {
    pub fn evaluate(&mut self, expression: &Expression) -> Answer<Value> {
        self.value(&expression.root)
    }

    pub fn holds(&mut self, condition: &Expression) -> Answer<bool> {
        Ok(self.number(&condition.root)?.1.is_true())
    }

    /// Returns the generic address that a pointer, an array or an integer stands for, and the type
    /// that lies there.
    pub fn address(&mut self, expression: &Expression) -> Answer<(u64, Type)> {
        let value = self.operand(&expression.root)?;
        let address = self.number_in(&value)?.1.integer()? as u64;
        Ok((address, if let Type::Pointer(to) = value.ty { (*to).clone() } else { Type::Void }))
    }

    /// Returns the edits that assign `source` to `target` in this thread, without making them.
    pub fn assignment(&mut self, target: &Expression, source: &Expression) -> Answer<Vec<Edit>> {
        let to = self.evaluate(target)?;
        let (_, number) = self.number(&source.root)?;
        let scalar = to
            .scalar()
            .ok_or_else(|| format!("`{target}` is not a scalar. Set its members or elements."))?;
        let block = self.block.index();
        let thread = self.thread;
        let mut bits = number.bits(scalar);
        let address = match to.place {
            Place::Bits(_) => return Err(format!("`{target}` is not in a register or in memory.")),
            Place::Register(register) => {
                return Ok(vec![Edit {
                    block,
                    thread,
                    cell: Cell::Register(self.call().frame, register),
                    value: bits,
                }]);
            }
            Place::Memory(address) if Space::resolve(address).0 == Space::Param => {
                return Err(format!(
                    "`{target}` is a parameter of the kernel, which cannot be changed."
                ));
            }
            Place::Memory(address) => address,
            Place::BitField { address, lowest, width } => {
                let field = u64::MAX.unbounded_shr(64 - width.min(64)).unbounded_shl(lowest);
                bits =
                    self.load(address, scalar.bytes)? & !field | bits.unbounded_shl(lowest) & field;
                address
            }
        };
        let byte = |index: u8| {
            let address = address.wrapping_add(index.into());
            let check = self.block.memory().check(Space::Generic, address, 1, true);
            check.map_err(|_| format!("Cannot write memory at {}.", show_address(address)))?;
            Ok(Edit { block, thread, cell: Cell::Byte(address), value: bits >> (8 * index) & 0xff })
        };
        (0..scalar.bytes).map(byte).collect()
    }

    /// Reads up to 8 bytes at a generic address, which need not be aligned.
    pub fn load(&mut self, address: u64, bytes: u8) -> Answer<u64> {
        (0..bytes).try_rfold(0, |bits, index| {
            let byte = self.block.memory().load(
                self.thread,
                Space::Generic,
                address.wrapping_add(index.into()),
                1,
            );
            Ok(bits << 8
                | byte.map_err(|_| format!("Cannot read memory at {}.", show_address(address)))?)
        })
    }

    /// Reads a scalar's bits from its place.
    pub fn bits(&mut self, place: Place, scalar: Scalar) -> Answer<u64> {
        let bits = match place {
            Place::Bits(bits) => bits,
            Place::Register(register) => {
                self.block.read_register(self.thread, self.call().frame, register)
            }
            Place::Memory(address) => self.load(address, scalar.bytes)?,
            Place::BitField { address, lowest, width } => {
                let unused = 64 - width.clamp(1, 64);
                let top = self.load(address, scalar.bytes)?.unbounded_shr(lowest) << unused;
                if scalar.encoding == Encoding::Signed {
                    (top as i64 >> unused) as u64
                } else {
                    top >> unused
                }
            }
        };
        Ok(bits & u64::MAX >> (64 - 8 * u32::from(scalar.bytes)))
    }

    pub fn size_of(&self, ty: &Type) -> u64 {
        match ty {
            Type::Void => 1,
            Type::Scalar(scalar) | Type::Enumeration(scalar, _) => scalar.bytes.into(),
            Type::Pointer(_) | Type::Reference(_) => 8,
            Type::Array(element, length) => self.size_of(element).wrapping_mul(*length),
            Type::Struct(index) => self.debug().structs[*index].bytes,
        }
    }

    /// Returns the member or element at an offset in an aggregate. A reference stands for what it
    /// refers to.
    pub fn part(
        &mut self,
        whole: Place,
        offset: u64,
        ty: &Type,
        bits: Option<(u32, u32)>,
    ) -> Answer<Value> {
        let place = match (whole, bits) {
            (Place::Memory(address), None) => Place::Memory(address.wrapping_add(offset)),
            (Place::Memory(address), Some((lowest, width))) => {
                Place::BitField { address: address.wrapping_add(offset), lowest, width }
            }
            (_, None) if offset == 0 => whole,
            (_, None) if offset < 8 => Place::Bits(self.bits(whole, ADDRESS)? >> (8 * offset)),
            _ => return Err("This part of the value is not available.".into()),
        };
        Ok(match ty {
            Type::Reference(to) => {
                Value { ty: (**to).clone(), place: Place::Memory(self.bits(place, ADDRESS)?) }
            }
            _ => Value { ty: ty.clone(), place },
        })
    }

    /// Returns a structure's members, with those of base classes and anonymous unions, each at its
    /// offset in the whole.
    pub fn members(&self, index: usize) -> Vec<Member> {
        let mut all = Vec::new();
        let mut pending = vec![(index, 0_u64, 0)];
        while let Some((index, start, depth)) = pending.pop() {
            for Member { name, ty, offset, bits } in &self.debug().structs[index].members {
                let offset = start.wrapping_add(*offset);
                match ty {
                    Type::Struct(inner)
                        if name.is_empty() && depth < MAX_NESTING && all.len() < MAX_MEMBERS =>
                    {
                        pending.push((*inner, offset, depth + 1))
                    }
                    _ => {
                        all.push(Member { name: name.clone(), ty: ty.clone(), offset, bits: *bits })
                    }
                }
            }
        }
        all
    }

    fn value(&mut self, node: &Node) -> Answer<Value> {
        match node {
            Node::Constant(scalar, bits) => Ok(Value::computed(*scalar, *bits)),
            Node::Name(name) => self.look_up(name).unwrap_or_else(|| Err(self.unknown(name))),
            Node::Member(whole, member) => {
                // PTX and CUDA have names with a dot, such as `%tid.x`.
                let dotted = if let Node::Name(name) = &**whole {
                    self.look_up(&format!("{name}.{member}"))
                } else {
                    None
                };
                dotted.unwrap_or_else(|| {
                    self.value(whole).and_then(|whole| self.member(whole, member))
                })
            }
            Node::Unary('*', operand) => {
                self.operand(operand).and_then(|pointer| self.dereference(pointer))
            }
            Node::Unary('&', operand) => match self.value(operand)? {
                Value { ty, place: Place::Memory(address) } => Ok(pointer(ty, address)),
                _ => Err("Only what is in memory has an address.".into()),
            },
            Node::Unary(operator, operand) => arithmetic::unary(*operator, self.number(operand)?),
            Node::Cast(ty, space, operand) => {
                let scalar = Value { ty: ty.clone(), place: Place::Bits(0) }
                    .scalar()
                    .ok_or("Cannot cast to `void`.")?;
                let bits = self.number(operand)?.1.bits(scalar);
                let windowed = space.filter(|&space| space != Space::Global);
                let bits = windowed.map_or(bits, |space| space.window() + bits % WINDOW_BYTES);
                Ok(Value { ty: ty.clone(), place: Place::Bits(bits) })
            }
            Node::Binary(operator, operands) => self.binary(operator, &operands[0], &operands[1]),
        }
    }

    fn binary(&mut self, operator: &str, left: &Node, right: &Node) -> Answer<Value> {
        match operator {
            "&&" | "||" => {
                let first = self.number(left)?.1.is_true();
                let truth = if first == (operator == "||") {
                    first
                } else {
                    self.number(right)?.1.is_true()
                };
                return Ok(Value::computed(BOOL, truth.into()));
            }
            "[]" => {
                if let Some(element) = self.numba_element(left, vec![right]) {
                    return element;
                }
                return self.binary("+", left, right).and_then(|element| self.dereference(element));
            }
            "@" => {
                let first = self.value(left)?;
                let length = self.number(right)?.1.integer()?;
                let length = u64::try_from(length)
                    .ok()
                    .filter(|&it| it > 0 && matches!(first.place, Place::Memory(_)));
                let length = length.ok_or("`a@n` needs an `a` in memory, and an `n` above 0.")?;
                return Ok(Value { ty: Type::Array(first.ty.into(), length), place: first.place });
            }
            _ => {}
        }
        let left = self.operand(left)?;
        let right = self.operand(right)?;
        let a = self.number_in(&left)?;
        let b = self.number_in(&right)?;
        let moved = |to: &Type, address: Number, steps: i128| {
            let distance = (steps as u64).wrapping_mul(self.size_of(to));
            Ok(pointer(to.clone(), address.bits(ADDRESS).wrapping_add(distance)))
        };
        match (operator, &left.ty, &right.ty) {
            ("-", Type::Pointer(to), Type::Pointer(_)) => Ok(Number::Integer(
                (a.1.integer()? - b.1.integer()?) / i128::from(self.size_of(to).max(1)),
            )
            .value(LONG)),
            ("+", Type::Pointer(to), _) => moved(to, a.1, b.1.integer()?),
            ("-", Type::Pointer(to), _) => moved(to, a.1, -b.1.integer()?),
            ("+", _, Type::Pointer(to)) => moved(to, b.1, a.1.integer()?),
            _ => arithmetic::binary(operator, a, b),
        }
    }

    /// Indexes an array of Numba's, if `whole` is one or a part of one. The last index comes first.
    fn numba_element<'n>(
        &mut self,
        whole: &'n Node,
        mut indices: Vec<&'n Node>,
    ) -> Option<Answer<Value>> {
        if let Node::Binary("[]", operands) = whole {
            indices.push(&operands[1]);
            return self.numba_element(&operands[0], indices);
        }
        let array = self.value(whole).ok()?;
        let [data, shape, strides] =
            ["data", "shape", "strides"].map(|name| self.member(array.clone(), name).ok());
        let (Type::Struct(_), data, shape, strides) = (&array.ty, data?, shape?, strides?) else {
            return None;
        };
        let (Type::Pointer(element), &Type::Array(_, rank)) = (&data.ty, &shape.ty) else {
            return None;
        };
        let mut locate = || {
            if rank != indices.len() as u64 {
                return Err(format!("The array needs {rank} indices."));
            }
            let mut address = self.bits(data.place, ADDRESS)?;
            for (offset, node) in (0..).step_by(8).zip(indices.iter().rev()) {
                let [size, stride] = [&shape, &strides].map(|it| {
                    self.part(it.place, offset, &Type::Void, None)
                        .and_then(|it| self.bits(it.place, LONG))
                });
                let (size, index) = (i128::from(size?), self.number(node)?.1.integer()?);
                if !(-size..size).contains(&index) {
                    return Err(format!(
                        "The index {index} is out of bounds for a size of {size}."
                    ));
                }
                address =
                    address.wrapping_add((index.rem_euclid(size) as u64).wrapping_mul(stride?));
            }
            Ok(Value { ty: (**element).clone(), place: Place::Memory(address) })
        };
        Some(locate())
    }

    /// Evaluates an operand, in which an array decays to a pointer to its first element.
    fn operand(&mut self, node: &Node) -> Answer<Value> {
        Ok(match self.value(node)? {
            Value { ty: Type::Array(element, _), place: Place::Memory(address) } => {
                pointer((*element).clone(), address)
            }
            value => value,
        })
    }

    fn number(&mut self, node: &Node) -> Answer<(Scalar, Number)> {
        self.operand(node).and_then(|value| self.number_in(&value))
    }

    fn number_in(&mut self, value: &Value) -> Answer<(Scalar, Number)> {
        let scalar = value.scalar().ok_or("A number or a pointer is needed here.")?;
        Ok((scalar, Number::of(scalar, self.bits(value.place, scalar)?)))
    }

    fn dereference(&mut self, value: Value) -> Answer<Value> {
        match &value.ty {
            Type::Pointer(to) if !matches!(**to, Type::Void) => {
                Ok(Value { ty: (**to).clone(), place: Place::Memory(self.bits(value.place, ADDRESS)?) })
            }
            _ => Err(
                "This needs a pointer with a type. Cast it, as in `*(float *)%rd1` or `((int *)%rd1)[2]`."
                    .into(),
            ),
        }
    }

    fn member(&mut self, whole: Value, name: &str) -> Answer<Value> {
        let whole =
            if matches!(whole.ty, Type::Pointer(_)) { self.dereference(whole)? } else { whole };
        let Type::Struct(index) = whole.ty else {
            return Err(format!("What comes before `{name}` is not a structure."));
        };
        let members = self.members(index);
        let Some(member) = members.iter().find(|member| member.name == name) else {
            let hint = suggestion(name, members.iter().map(|member| &*member.name));
            return Err(format!(
                "`{}` has no member `{name}`.{hint}",
                self.debug().structs[index].name
            ));
        };
        self.part(whole.place, member.offset, &member.ty, member.bits)
    }

    /// Returns the member of `*this` with this name, if there is one.
    pub(super) fn own_member(&mut self, this: Value, name: &str) -> Option<Answer<Value>> {
        let Type::Pointer(class) = &this.ty else { return None };
        let Type::Struct(index) = **class else { return None };
        self.members(index)
            .iter()
            .any(|member| member.name == name)
            .then(|| self.member(this, name))
    }
}
