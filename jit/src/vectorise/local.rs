//! Accesses to local memory.
//!
//! The stacks of a warp are interleaved word by word, as on a GPU. So the usual case, in which all
//! lanes use the same address, is a contiguous access.

use std::mem::offset_of;

use ptxrun_analysis::BlockId;
use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::space::Space;

use super::Vectoriser;
use super::locate::Place;
use super::span::Span;
use crate::abi::Region;
use crate::ir::{Access, Builder, Lanewise, Layout, Terminator, Ty, Value};
use crate::plan::Stack;

const WARP: i64 = WARP_SIZE as i64;

/// Returns the layout of each word, or part of a word, of the element at this offset in an access.
fn words(access: Access, element: u8, place: Place, stack: Stack) -> impl Iterator<Item = Layout> {
    let word_bytes = if stack == Stack::Interleaved { 4 * WARP as i32 } else { 4 };
    (element..element + access.element_bytes).step_by(4).map(move |at| Layout {
        bytes: access.element_bytes.min(4),
        offset: i32::from(at / 4) * word_bytes + i32::from(at % 4),
        stride: place.stride,
    })
}

impl Vectoriser<'_> {
    pub(super) fn load_local(&mut self, value: Value, access: Access, element: u8) -> Value {
        let ty = self.source[value].ty;
        let address = self.source[value].args[0];
        let span = self.span(access, address);
        let is_vector = self.routine.lanes > 1;
        let result = self.b.variable(ty, is_vector);
        let slow = self.b.cold_block();
        let after = self.b.new_block();
        let place = self.locate_local(&span, address, slow);
        let layouts = words(access, element, place, self.routine.stack);
        let parts: Vec<_> = layouts.map(|layout| self.read_place(Ty::I32, place, layout)).collect();
        let whole =
            if parts.len() == 2 { self.b.lanewise(Lanewise::Join, &parts) } else { parts[0] };
        self.b.set(result, whole);
        self.b.terminate(Terminator::Jump(after));

        self.b.block = slow;
        let copy = self.copy_loads(&span, &[(span.offset, access.location)], access.bytes.into());
        let layout = Layout {
            bytes: access.element_bytes,
            offset: element.into(),
            stride: if is_vector { access.bytes.into() } else { 0 },
        };
        let copied = self.read(ty, copy, layout);
        self.b.set(result, copied);
        self.b.enter(after);
        self.b.get(result)
    }

    pub(super) fn store_local(&mut self, span: &Span, args: &[Value], slow: BlockId) {
        let place = self.locate_local(span, args[0], slow);
        let current = self.b.block;
        // A table of constants is written once for all vectors.
        if self.routine.stack == Stack::Constant && span.proved {
            self.b.block = BlockId::ENTRY;
        }
        for (index, &element) in (0..).zip(&args[1..]) {
            let whole = self.lanes(element);
            let layouts =
                words(span.access, index * span.access.element_bytes, place, self.routine.stack);
            for (layout, half) in layouts.zip([Lanewise::Low, Lanewise::High]) {
                let word = if self.b[whole].ty == Ty::I64 {
                    self.b.lanewise(half, &[whole])
                } else {
                    whole
                };
                match place.index {
                    Some(index) => {
                        self.scatter(place.pointer, index, layout, word, self.mask, true)
                    }
                    None => self.write(place.pointer, layout, word, self.mask, true),
                }
            }
        }
        self.b.block = current;
    }

    fn locate_local(&mut self, span: &Span, address: Value, slow: BlockId) -> Place {
        let bytes = span.access.bytes;
        let stack_bytes = i64::from(span.access.known_space_bytes);
        let mut address = self.lanes(address);
        if span.access.space == Space::Generic {
            address = self.b.sub(address, Space::Local.window() as i64);
        }
        if !span.proved {
            let room = self.b.int(self.b[address].ty, (stack_bytes - i64::from(bytes) + 1).max(0));
            if self.b[address].vector {
                address = self.require_below(address, room, slow);
            } else {
                let inside = self.b.below(address, room);
                self.b.require(inside, slow);
            }
            self.require_aligned(address, bytes, slow);
        }
        let host = self.region(Space::Local, offset_of!(Region, host));
        let b = &mut self.b;
        let address = b.resize(address, Ty::I32, false);
        if self.routine.stack != Stack::Interleaved {
            return place_at(b, host, address, 0);
        }
        let warp = b.and(self.first_thread, -WARP);
        let lane = b.and(self.first_thread, WARP - 1);
        let stacks = b.mul(warp, stack_bytes);
        let column = b.shl(lane, 2);
        let start = b.add(stacks, column);
        let start = b.resize(start, Ty::I64, false);
        let pointer = b.add(host, start);

        let word = if bytes >= 4 { address } else { b.and(address, -4) };
        let row = b.mul(word, WARP);
        let byte = b.sub(address, word);
        let offset = b.add(row, byte);
        let offset = if b[offset].vector { self.spread(offset, 4) } else { offset };
        place_at(&mut self.b, pointer, offset, 4)
    }
}

/// Describes an access at an offset in bytes. If that is a scalar, the lanes follow at `stride`.
fn place_at(b: &mut Builder, pointer: Value, offset: Value, stride: i32) -> Place {
    if b[offset].vector {
        return Place { pointer, stride: 1, index: Some(offset), is_arranged: false };
    }
    let offset = b.resize(offset, Ty::I64, false);
    Place { pointer: b.add(pointer, offset), stride, index: None, is_arranged: false }
}
