//! Accesses that are contiguous or uniform within each row, when a vector holds several rows of a
//! narrow block.
//!
//! Each row gets the pointer that lane 0 would have if the whole vector continued that row. So a
//! load reads past the row, into the padding of its region at worst, and the rows are blended under
//! constant masks. The back end drops the parts that those masks exclude.

use ptxrun_analysis::BlockId;
use ptxrun_machine::memory::SLACK_BYTES;
use ptxrun_machine::program::Order;
use ptxrun_machine::space::Space;

use super::Vectoriser;
use super::locate::LaneRun;
use super::span::Span;
use super::store::Element;
use crate::copy::copy_node;
use crate::ir::{Args, Layout, Location, Terminator, Ty, Value};
use crate::ir::{Op, VectorOp};
use crate::plan::{Rows, WARP_LANES};

/// The largest stride at which a whole warp stays within the padding of a region.
pub const MAX_ROW_STRIDE: i64 = SLACK_BYTES as i64 / WARP_LANES as i64;

impl<'a> Vectoriser<'a> {
    fn rows(&self) -> &'a Rows {
        self.rows.expect("only a vector of several rows has a stride by row")
    }

    fn row_starts(&self) -> impl Iterator<Item = u32> + use<> {
        (0..self.routine.lanes).step_by(self.rows().lanes as usize)
    }

    /// Returns the stride between the lanes of a row, if the access has none for the whole vector.
    pub(super) fn row_stride(&self, span: &Span) -> Option<i64> {
        let Rows { shapes, known, .. } = self.rows?;
        let access = span.access;
        let suits = matches!(span.space, Space::Global | Space::Shared | Space::Const)
            && !access.may_be_local()
            && span.tabulated.is_none()
            && (access.order == Order::Weak || access.bytes == access.element_bytes)
            && !self.may_overhang(span)
            && self.fixed_stride(span).is_none();
        span.base
            .row_stride(shapes, known)
            .filter(|stride| suits && stride % i64::from(access.bytes) == 0)
    }

    /// Emits, as a scalar, what a value is in the lane at which a row starts.
    pub(super) fn row_first(&mut self, value: Value, start: u32) -> Value {
        if let Some(stride) = self.shapes.of(value).stride() {
            return self.b.add(self.kept(value), stride.wrapping_mul(start.into()));
        }
        if let Some(&known) = self.row_firsts.get(&(value, start, self.b.block)) {
            return known;
        }
        let node = &self.source[value];
        let args: Args = node.args.iter().map(|&arg| self.row_first(arg, start)).collect();
        let origin = self.b.origin;
        let first = copy_node(&mut self.b, node, &args);
        self.b.origin = origin;
        self.row_firsts.insert((value, start, self.b.block), first);
        first
    }

    fn row_mask(&mut self, start: u32) -> Value {
        let before = self.b.int(Ty::I32, -i64::from(start));
        let position = self.spread(before, 1);
        self.b.below(position, i64::from(self.rows().lanes))
    }

    /// Emits the bounds test of one row, and returns its pointer for lane 0.
    fn locate_row(&mut self, span: &Span, stride: i64, start: u32, slow: BlockId) -> Value {
        let run = LaneRun { shapes: &self.rows().shapes, start, lanes: self.rows().lanes };
        let pointer = self.locate_strided(span, stride, run, slow).pointer;
        self.b.sub(pointer, stride * i64::from(start))
    }

    pub(super) fn locate_row_loads(
        &mut self,
        span: &Span,
        members: &[(i64, Location)],
        stride: i64,
    ) -> Args {
        let starts = self.row_starts();
        let locate = |start: u32| {
            let slow = self.b.cold_block();
            let fast = self.locate_row(span, stride, start, slow);
            if span.proved {
                return fast;
            }
            let pointer = self.b.variable(Ty::I64, false);
            let after = self.b.new_block();
            let running = self.mask;
            self.b.set(pointer, fast);
            self.b.terminate(Terminator::Jump(after));
            self.b.block = slow;
            let row = self.row_mask(start);
            self.mask = self.b.and(running, row);
            let copy = self.copy_loads(span, members, stride);
            self.mask = running;
            self.b.set(pointer, copy);
            self.b.enter(after);
            self.b.get(pointer)
        };
        starts.map(locate).collect()
    }

    pub(super) fn read_rows(&mut self, ty: Ty, pointers: &[Value], layout: Layout) -> Value {
        let first = self.read(ty, pointers[0], layout);
        let mut rows = self.row_starts().zip(pointers);
        let reads_first_row = |(start, &pointer): (u32, &Value)| {
            self.b.add(pointer, i64::from(layout.stride) * i64::from(start)) == pointers[0]
        };
        if ty == Ty::I32 && layout.stride != 0 && rows.all(reads_first_row) {
            let zero = self.b.int(Ty::I32, 0);
            let lanes = self.spread(zero, 1);
            let columns = self.b.and(lanes, i64::from(self.rows().lanes) - 1);
            return self.b.node(Op::Vector(VectorOp::Permute), ty, true, &[first, columns]);
        }
        self.row_starts().zip(pointers).skip(1).fold(first, |earlier, (start, &pointer)| {
            let row = self.read(ty, pointer, layout);
            let mask = self.row_mask(start);
            self.b.select(mask, row, earlier)
        })
    }

    pub(super) fn store_rows(
        &mut self,
        span: &Span,
        stride: i64,
        elements: &[Element],
        slow: BlockId,
    ) {
        let pointers: Args =
            self.row_starts().map(|start| self.locate_row(span, stride, start, slow)).collect();
        let bytes = span.access.element_bytes;
        let private = span.space == Space::Shared;
        let layout = Layout { bytes, offset: 0, stride: stride as i32 };
        self.under_mask(private && stride == bytes.into(), |this| {
            let running = this.mask;
            for (start, &pointer) in this.row_starts().zip(&pointers) {
                let row = this.row_mask(start);
                this.mask = this.b.and(running, row);
                this.write_records(pointer, layout, elements, private);
            }
            this.mask = running;
        });
    }
}
