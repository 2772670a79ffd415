//! The commands for the objects of a pipeline: `matrix`, `save`, `info mbarriers` and `info tensor-map`.

use ptxrun_machine::space::Space;
use ptxrun_observe::dwarf::Type;

use crate::Answer;
use crate::expression::{
    Expression, Format, Place, Value, show_address, show_mbarrier, show_scalar,
};
use crate::protocol::{Tile, TileShape};
use crate::session::Session;

const MAX_ELEMENTS: u64 = 1 << 22;
/// The most rows, and columns, that are shown.
const MAX_SHOWN: u64 = 32;

impl Session<'_> {
    /// Reads a matrix. Without a shape, an array's last dimension gives the columns.
    pub(super) fn tile(
        &mut self,
        expression: &Expression,
        shape: Option<TileShape>,
    ) -> Answer<Tile> {
        self.in_lane(self.focus, |scope| {
            let whole = scope.evaluate(expression)?.ty;
            let (start, mut element) = scope.address(expression)?;
            let mut lengths = Vec::from_iter(if let Type::Array(_, length) = whole {
                Some(length)
            } else {
                None
            });
            while let Type::Array(inner, length) = element {
                lengths.push(length);
                element = (*inner).clone();
            }
            let scalar = Value { ty: element, place: Place::Bits(0) }
                .scalar()
                .ok_or("The elements must be numbers. Cast the pointer, as in `(float *)tile`.")?;
            let own = lengths.split_last().filter(|_| matches!(whole, Type::Array(_, 1..))).map(
                |(&columns, outer)| TileShape {
                    rows: outer.iter().fold(1, |all, &it| it.saturating_mul(all)),
                    columns,
                    pitch: columns,
                },
            );
            let shape @ TileShape { rows, columns, pitch } =
                shape.or(own).ok_or("A pointer needs a shape, as in `/16x8`.")?;
            if !(1..=MAX_ELEMENTS).contains(&rows.saturating_mul(columns)) {
                return Err(format!("A matrix has 1 to {MAX_ELEMENTS} elements."));
            }
            let indices = (0..rows).flat_map(|row| {
                (0..columns).map(move |column| row.wrapping_mul(pitch).wrapping_add(column))
            });
            let bits = indices.map(|index| {
                scope
                    .load(start.wrapping_add(index.wrapping_mul(scalar.bytes.into())), scalar.bytes)
            });
            Ok(Tile { scalar, shape, bits: bits.collect::<Answer<_>>()? })
        })
    }

    pub(super) fn matrix(
        &mut self,
        expression: &Expression,
        shape: Option<TileShape>,
    ) -> Answer<String> {
        let Tile { scalar, shape: TileShape { rows, columns, .. }, bits } =
            self.tile(expression, shape)?;
        let heads = (0..columns.min(MAX_SHOWN)).map(|column| format!("[{column}]"));
        let mut table = vec![Vec::from_iter([String::new()].into_iter().chain(heads))];
        for (row, bits) in (0..MAX_SHOWN).zip(bits.chunks(columns as usize)) {
            let cells = bits
                .iter()
                .take(MAX_SHOWN as usize)
                .map(|&it| show_scalar(scalar, it, Format::Natural));
            table.push([format!("[{row}]")].into_iter().chain(cells).collect());
        }
        let width = table.iter().flatten().map(String::len).max().unwrap_or(0);
        let line = |cells: &Vec<String>| {
            Vec::from_iter(cells.iter().map(|it| format!("{it:>width$}"))).join(" ") + "\n"
        };
        let rest = (rows.max(columns) > MAX_SHOWN).then(|| {
            format!("This is a corner of {rows} by {columns} elements. `save` writes them all.\n")
        });
        Ok(table.iter().map(line).chain(rest).collect())
    }

    pub(super) fn mbarriers(&mut self) -> Answer<String> {
        let line = |(address, state)| {
            format!(
                "{}\t{}\n",
                show_address(Space::Shared.window() + u64::from(address)),
                show_mbarrier(state)
            )
        };
        let lines = self.timeline.grid.with_block(self.focus.block, |block| {
            String::from_iter(block.memory().shared.mbarriers().map(line))
        });
        Ok(lines
            .filter(|it| !it.is_empty())
            .unwrap_or_else(|| "The block has no initialised mbarrier.\n".into()))
    }

    pub(super) fn tensor_map(&mut self, address: &Expression) -> Answer<String> {
        self.in_lane(self.focus, |scope| {
            let (address, _) = scope.address(address)?;
            Ok(scope.show_tensor_map(address)? + "\n")
        })
    }
}
