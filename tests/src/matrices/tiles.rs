//! `ldmatrix`, `stmatrix` and `movmatrix`.

use ptx_parser::{Mnemonic, Modifier, Opcode};

use super::kernel::{Fragment, Kernel, braced};

const ROWS: usize = 64;

pub fn moves(kernel: &mut Kernel, mnemonic: &Mnemonic) {
    let count =
        if mnemonic.has(Modifier::X4) { 4 } else { 1 + usize::from(mnemonic.has(Modifier::X2)) };
    let bytes = kernel.noise(16 * ROWS);
    let mut rows = Vec::from_iter(1..ROWS);
    kernel.random.shuffle(&mut rows);
    let fragment = |transposed: bool| {
        Fragment::pack(32, 2 * count, 16, |lane, i| {
            let row = lane / 4;
            let column = lane % 4 * 2 + i % 2;
            let (row, column) = if transposed { (column, row) } else { (row, column) };
            let at = 16 * rows[i / 2 * 8 + row] + 2 * column;
            u16::from_le_bytes([bytes[at], bytes[at + 1]]).into()
        })
    };
    let values = fragment(mnemonic.has(Modifier::Trans));
    if mnemonic.opcode() == Opcode::MovMatrix {
        let tile = kernel.load(&fragment(false));
        kernel.emit(format!("{mnemonic} {0}, {0}", tile[0]));
        return kernel.expect(&tile, &values);
    }

    // Lanes that give no row have an address that would fault.
    let offset =
        |lane: usize, _| if lane < 8 * count { 16 * (rows[lane] as u64 - 1) } else { 0x70_0001 };
    let offset = kernel.load(&Fragment::pack(32, 1, 32, offset)).remove(0);
    let address = match mnemonic.modifiers.iter().any(|modifier| modifier.is_state_space()) {
        true => kernel.compute(32, format!("add.u32 $, %tile, {offset}")),
        false => {
            kernel.compute(64, format!("cvta.shared.u64 $, tile; mad.wide.u32 $, {offset}, 1, $"))
        }
    };
    if mnemonic.opcode() == Opcode::LdMatrix {
        kernel.share(&bytes);
        let results = kernel.registers(count, 32);
        kernel.emit(format!("{mnemonic} {}, [{address}+16]", braced(&results)));
        return kernel.expect(&results, &values);
    }
    let mut before = bytes.clone();
    rows[..8 * count].iter().for_each(|row| before[16 * row..][..16].fill(0));
    kernel.share(&before);
    let registers = kernel.load(&values);
    kernel.emit(format!("{mnemonic} [{address}+16], {}", braced(&registers)));
    kernel.expect_shared(&bytes);
}
