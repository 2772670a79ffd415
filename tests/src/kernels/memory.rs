//! Loads, stores and atomics that never race.
//!
//! A block has one region of shared and one of global memory. From one barrier to the next, each is
//! used in one way only.

use super::{Kernel, emit};

pub const REGION_BYTES: u32 = 4096;

#[derive(Clone, Copy, PartialEq)]
pub enum Sharing {
    ReadOnly,
    /// Any thread may apply this reduction, whose order does not matter, to any word.
    Reduced(&'static str),
    /// Each thread has a slot of its own.
    Owned {
        bytes: u32,
        stride: u32,
        order: Order,
    },
}

/// Which slot belongs to which thread.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Ascending,
    Descending,
    Rotated(u32),
    Swapped(u32),
    /// The lowest bits of the index, this many, are rotated by one.
    Shuffled(u32),
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Shared,
    Global,
    Local,
    Input,
    Constant,
}

impl Place {
    fn space(self) -> &'static str {
        match self {
            Self::Shared => "shared",
            Self::Global | Self::Input => "global",
            Self::Local => "local",
            Self::Constant => "const",
        }
    }

    fn base(self) -> &'static str {
        match self {
            Self::Shared => "region",
            Self::Global => "%region",
            Self::Local => "frame",
            Self::Input => "%in",
            Self::Constant => "constants",
        }
    }

    fn bytes(self) -> u32 {
        if matches!(self, Self::Local | Self::Constant) { 64 } else { REGION_BYTES }
    }
}

impl Kernel {
    pub fn fill_memory(&mut self) {
        for i in 0..if self.is_tiled { 0 } else { 4 } {
            emit!(self, "st.local.v4.u32 [frame+{}], {{%v{i}, %rank, %v{}, %n}};", 16 * i, i + 4);
        }
        if self.has_barriers {
            self.for_each_shared_word(|offset, address| {
                format!("mul.lo.u32 {offset}, {offset}, 0x9e3779b1; st.shared.u32 [{address}], {offset};")
            });
            emit!(self, "bar.sync 0;");
        }
        self.share_anew();
    }

    pub fn save_shared_region(&mut self) {
        if self.has_barriers {
            emit!(self, "bar.sync 0;");
            let copy = self.name("%d");
            self.for_each_shared_word(|offset, address| {
                format!(
                    "mad.wide.u32 {copy}, {offset}, 1, %region; ld.shared.u32 {offset}, [{address}]; \
                     st.global.u32 [{copy}+{REGION_BYTES}], {offset};"
                )
            });
        }
    }

    fn for_each_shared_word(&mut self, body: impl Fn(&str, &str) -> String) {
        let head = self.name("words");
        let base = self.temporary("%t", "mov.u32", "region");
        let index = self.temporary("%t", "mov.u32", "%rank");
        emit!(self, "{head}:");
        let offset = self.temporary("%t", "shl.b32", &format!("{index}, 2"));
        let address = self.temporary("%t", "add.u32", &format!("{base}, {offset}"));
        emit!(self, "{} add.u32 {index}, {index}, {};", body(&offset, &address), self.threads);
        let more = self.temporary("%p", "setp.lt.u32", &format!("{index}, {}", REGION_BYTES / 4));
        emit!(self, "@{more} bra {head};");
    }

    pub fn share_anew(&mut self) {
        let dice = &self.dice;
        let room = REGION_BYTES / self.threads.next_power_of_two();
        self.sharing = [(); 2].map(|()| match dice.below(10) {
            0..3 if self.has_barriers => Sharing::ReadOnly,
            3 => Sharing::Reduced(
                dice.word("add.u32 add.u32 min.s32 max.u32 or.b32 xor.b32 add.u64 max.s64"),
            ),
            _ => {
                let bytes = dice.pick(&[1, 2, 4, 4, 4, 4, 8, 16]).min(room);
                let order = match dice.below(8) {
                    0 => Order::Descending,
                    1 => Order::Rotated(dice.below(self.threads)),
                    2 => Order::Swapped(dice.below(self.threads)),
                    3 if self.threads > 2 => Order::Shuffled(1 + dice.below(self.threads.ilog2())),
                    _ => Order::Ascending,
                };
                Sharing::Owned {
                    bytes,
                    stride: (bytes * dice.pick(&[1, 1, 1, 2, 3])).min(room),
                    order,
                }
            }
        });
    }

    /// Without barriers, shared memory cannot be given known contents.
    fn place(&self) -> Place {
        let first = usize::from(!self.has_barriers) * 3;
        let shared = Place::Shared;
        let global = Place::Global;
        self.dice.pick(
            &[
                shared,
                shared,
                shared,
                global,
                global,
                if self.is_tiled { global } else { Place::Local },
                Place::Input,
                Place::Input,
                Place::Constant,
            ][first..],
        )
    }

    fn sharing(&self, place: Place) -> Option<Sharing> {
        match place {
            Place::Shared => Some(self.sharing[0]),
            Place::Global => Some(self.sharing[1]),
            Place::Local => None,
            Place::Input | Place::Constant => Some(Sharing::ReadOnly),
        }
    }

    fn allows(&self, place: Place, bytes: u32, writes: bool) -> bool {
        match self.sharing(place) {
            None => true,
            Some(Sharing::ReadOnly) => !writes,
            Some(Sharing::Reduced(_)) => false,
            Some(Sharing::Owned { bytes: slot, .. }) => bytes <= slot,
        }
    }

    fn own_slot(&mut self, order: Order) -> String {
        match order {
            Order::Ascending => "%rank".into(),
            Order::Descending => {
                self.temporary("%t", "sub.u32", &format!("{}, %rank", self.threads - 1))
            }
            Order::Swapped(bits) => self.temporary("%t", "xor.b32", &format!("%rank, {bits}")),
            Order::Shuffled(bits) => {
                let low = self.temporary("%t", "and.b32", &format!("%rank, {}", (1 << bits) - 1));
                let top = self.temporary("%t", "and.b32", "%rank, 1");
                let kept = self.temporary("%t", "sub.u32", &format!("%rank, {low}"));
                let moved = self.temporary("%t", "shr.u32", &format!("{low}, 1"));
                emit!(self, "add.u32 {kept}, {kept}, {moved};");
                self.temporary("%t", "mad.lo.u32", &format!("{top}, {}, {kept}", 1 << (bits - 1)))
            }
            Order::Rotated(by) => {
                let sum = self.temporary("%t", "add.u32", &format!("%rank, {by}"));
                self.temporary("%t", "rem.u32", &format!("{sum}, {}", self.threads))
            }
        }
    }

    /// An index below `count`, which is a power of two.
    fn any_index(&mut self, count: u32) -> String {
        let stride = self.dice.pick(&[1, 1, 1, 2, 3]);
        if self.dice.percent(40) && stride * self.threads + 8 <= count {
            let start = self.temporary("%t", "and.b32", &format!("{}, 7", self.uniform_register()));
            return self.temporary(
                "%t",
                "mad.lo.u32",
                &format!("{}, {stride}, {start}", self.dice.word("%x %y %rank %rank")),
            );
        }
        if self.dice.percent(30) {
            let shift =
                self.counter().unwrap_or_else(|| (self.dice.below(9) as i32 - 4).to_string());
            let near = self.temporary(
                "%t",
                "add.s32",
                &format!("{}, {shift}", self.dice.word("%x %x %y %rank")),
            );
            if self.threads + 200 <= count && self.dice.percent(50) {
                return self.temporary("%t", "add.s32", &format!("{near}, 100"));
            }
            emit!(self, "max.s32 {near}, {near}, 0;");
            return self.temporary(
                "%t",
                "min.s32",
                &format!("{near}, {}", (count - 1).min(self.threads - 1)),
            );
        }
        let sum =
            self.temporary("%t", "add.u32", &format!("{}, {}", self.register(), self.operand()));
        match self.dice.below(4) {
            0 => self.temporary("%t", "min.u32", &format!("{sum}, {}", count - 1)),
            _ => self.temporary("%t", "and.b32", &format!("{sum}, {}", count - 1)),
        }
    }

    /// A 64-bit address in the place's own space that this thread may use.
    fn address(&mut self, place: Place, bytes: u32) -> String {
        let (index, stride, offset) = match self.sharing(place) {
            Some(Sharing::Owned { bytes: slot, stride, order }) => {
                (self.own_slot(order), stride, self.dice.below(slot / bytes) * bytes)
            }
            _ if self.dice.percent(10) => {
                ("0".into(), 0, self.dice.below(place.bytes() / bytes) * bytes)
            }
            _ => (self.any_index(place.bytes() / bytes), bytes, 0),
        };
        let base = self.temporary("%d", "mov.u64", place.base());
        let scaled = self.temporary(
            "%d",
            self.dice.word("mul.wide.u32 mul.wide.s32"),
            &format!("{index}, {stride}"),
        );
        emit!(self, "add.s64 {base}, {base}, {scaled}; add.s64 {base}, {base}, {offset};");
        base
    }

    fn generic_address(&mut self, place: Place, bytes: u32) -> String {
        let address = self.address(place, bytes);
        self.temporary("%d", &format!("cvta.{}.u64", place.space()), &address)
    }

    pub fn access(&mut self) {
        let place = self.place();
        let bytes = self.dice.pick(&[1, 2, 4, 4, 4, 4, 8, 16]);
        let writes = self.dice.percent(50);
        match self.sharing(place) {
            _ if self.dice.percent(5) => self.load_where_an_index_wraps(),
            Some(Sharing::Reduced(operation)) => self.reduce(place, operation),
            Some(Sharing::Owned { bytes: 4.., .. }) if self.dice.percent(10) => {
                self.own_atomic(place)
            }
            _ if self.allows(place, bytes, writes) => self.transfer(place, bytes, writes),
            _ => self.access(),
        }
    }

    fn transfer(&mut self, place: Place, bytes: u32, writes: bool) {
        let other = self.place();
        let (mut space, address) = match self.dice.below(10) {
            0 => (String::new(), self.generic_address(place, bytes)),
            1 | 2 if self.allows(other, bytes, writes) => {
                let a = self.generic_address(place, bytes);
                let b = self.generic_address(other, bytes);
                let choice = self.condition();
                (String::new(), self.temporary("%d", "selp.b64", &format!("{a}, {b}, {choice}")))
            }
            3..8 if place == Place::Shared => {
                let address = self.address(place, bytes);
                (".shared".into(), self.temporary("%t", "cvt.u32.u64", &address))
            }
            _ => (format!(".{}", place.space()), self.address(place, bytes)),
        };
        if self.has_volatile && matches!(&*space, ".shared" | ".global") {
            space.insert_str(0, ".volatile");
        }
        let first = self.dice.below(5);
        let vector = |count| {
            format!(
                "{{{}}}",
                (first..first + count).map(|i| format!("%v{i}")).collect::<Vec<_>>().join(", ")
            )
        };
        let sign = self.dice.word("u s");
        let (ty, data) = match (bytes, self.dice.below(4)) {
            (1 | 2, 0) => (format!("{sign}{}", bytes * 8), "%h0".into()),
            (1 | 2 | 4, 1) => (format!("{sign}{}", bytes * 8), self.wide_variable()),
            (4, 0) => (format!("v4.{sign}8"), vector(4)),
            (1 | 2 | 4, _) => (format!("{sign}{}", bytes * 8), self.variable()),
            (8, 0) => ("v2.u32".into(), vector(2)),
            (8, 1) => (format!("v4.{sign}16"), vector(4)),
            (8, _) => ("u64".into(), self.wide_variable()),
            (_, 0) => ("v2.u64".into(), "{%w0, %w1}".into()),
            _ => ("v4.u32".into(), vector(4)),
        };
        let guard = self.guard();
        if writes {
            emit!(self, "{guard}st{space}.{ty} [{address}], {data};");
        } else {
            emit!(self, "{guard}ld{space}.{ty} {data}, [{address}];");
        }
    }

    fn reduce(&mut self, place: Place, operation: &str) {
        let (bytes, value) =
            if operation.ends_with("64") { (8, self.wide_variable()) } else { (4, self.operand()) };
        let address = self.address(place, bytes);
        let guard = self.guard();
        emit!(self, "{guard}red.{}.{operation} [{address}], {value};", place.space());
    }

    fn own_atomic(&mut self, place: Place) {
        let address = self.generic_address(place, 4);
        let guard = self.guard();
        let operation = self.dice.word("add.u32 exch.b32 inc.u32 dec.u32 and.b32 min.s32 cas.b32");
        let second =
            if operation == "cas.b32" { format!(", {}", self.operand()) } else { String::new() };
        emit!(
            self,
            "{guard}atom.{operation} {}, [{address}], {}{second};",
            self.variable(),
            self.operand()
        );
    }

    /// The 32-bit index wraps around partway through the block, and only the threads past that
    /// point load. So their addresses do not follow on from the first thread's.
    fn load_where_an_index_wraps(&mut self) {
        let (sign, wrap) = self.dice.pick(&[("u", 0u32), ("s", 1 << 31)]);
        let start = wrap.wrapping_sub(self.dice.below(self.threads.min(40)));
        let start = self.temporary("%t", "sub.u32", &format!("{start}, %block"));
        let index = self.temporary("%t", "add.u32", &format!("{start}, %rank"));
        let wrapped = self.temporary(
            "%p",
            &format!("setp.lt.{sign}32"),
            &format!("{index}, {}", wrap + REGION_BYTES / 4),
        );
        let address =
            self.temporary("%d", &format!("mad.wide.{sign}32"), &format!("{index}, 4, %in"));
        emit!(self, "add.s64 {address}, {address}, {};", u64::from(wrap) * 4);
        emit!(self, "@{wrapped} ld.global.u32 {}, [{address}];", self.variable());
    }
}
