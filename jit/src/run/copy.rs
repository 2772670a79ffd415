//! Serves copies from global to shared memory.

use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};

use ptxrun_machine::asynchronous::AsyncOp;
use ptxrun_machine::fault::FaultKind;
use ptxrun_machine::program::Service;
use ptxrun_machine::row::{each, lanes_where};
use ptxrun_machine::space::Space;
use ptxrun_machine::{WARP_SIZE, lanes_of};

use super::host::{Host, Line};
use super::request::Failure;
use crate::abi::{Access, Argument, Transfer, Ty};

/// So many lanes load before any of them stores. Some processors hold a load back until they know the
/// address of every earlier store.
const GROUP: usize = 8;

impl Host<'_> {
    #[inline(never)]
    pub(super) fn copy(
        &mut self,
        transfers: &[Transfer],
        lanes: u32,
        first_thread: u32,
    ) -> Result<(), Failure> {
        for transfer in transfers {
            let bytes = u32::from(transfer.to.bytes);
            let whole = match transfer.size {
                Argument::Lanes { row, .. } => {
                    let [sizes, _]: &[[u32; WARP_SIZE]; 2] =
                        bytemuck::cast_ref(&self.context.mailbox.0[row]);
                    lanes_where(|lane| sizes[lane] >= bytes)
                }
                size @ (Argument::Constant(_) | Argument::Affine { stride: 0, .. }) => {
                    if self.argument(size, 0) >= bytes.into() { u32::MAX } else { 0 }
                }
                Argument::Affine { .. } => 0,
            };
            let is_plain = lanes & whole == u32::MAX;
            let done = match bytes {
                16 if is_plain && self.copy_all::<16>(transfer) => {
                    self.prefetch_next(transfer, first_thread);
                    continue;
                }
                8 if is_plain && self.copy_all::<8>(transfer) => continue,
                4 if is_plain && self.copy_all::<4>(transfer) => continue,
                16 => self.copy_directly::<16>(transfer, lanes, whole),
                8 => self.copy_directly::<8>(transfer, lanes, whole),
                _ => self.copy_directly::<4>(transfer, lanes, whole),
            };
            for lane in lanes_of(lanes & !done) {
                let thread = self.enter_block_of(first_thread + lane as u32);
                self.copy_anywhere(transfer, lane, thread)?;
            }
        }
        Ok(())
    }

    /// Copies the bytes of all lanes, or none and returns false unless all are on the fast path.
    #[inline(never)]
    fn copy_all<const BYTES: usize>(&mut self, transfer: &Transfer) -> bool {
        let sources = &self.context.mailbox.0[transfer.sources];
        let [targets, _]: &[[u32; WARP_SIZE]; 2] =
            bytemuck::cast_ref(&self.context.mailbox.0[transfer.targets]);
        let (start, global) = (self.context.global_address, self.context.global);
        let shared = self.memory.shared_mut();
        // An offset is in bounds if neither it nor its distance to the last one is negative.
        let last_source = (global.size as u64).wrapping_sub(BYTES as u64) & !(BYTES as u64 - 1);
        let last_target = (shared.len() as u32).wrapping_sub(BYTES as u32) & !(BYTES as u32 - 1);
        let offsets = sources.iter().map(|source| source.wrapping_sub(start));
        let source_bits =
            offsets.fold(0, |bits, offset| bits | offset | last_source.wrapping_sub(offset));
        let target_bits = targets
            .iter()
            .fold(0, |bits, &offset| bits | offset | last_target.wrapping_sub(offset));
        let bits = source_bits | i64::from(target_bits as i32) as u64;
        if (bits as i64) < 0 || !bits.is_multiple_of(BYTES as u64) {
            return false;
        }
        let origin = global.host.wrapping_sub(start as usize);
        for (sources, targets) in
            sources.as_chunks::<GROUP>().0.iter().zip(targets.as_chunks::<GROUP>().0)
        {
            let mut loaded = [[0_u8; BYTES]; GROUP];
            for (chunk, &source) in loaded.iter_mut().zip(sources) {
                // SAFETY: the chunk is inside the region, which stays mapped during the launch.
                *chunk = unsafe {
                    *std::ptr::with_exposed_provenance(origin.wrapping_add(source as usize))
                };
            }
            let targets: [_; GROUP] = each(|lane| targets[lane] as usize);
            for (target, chunk) in targets.into_iter().zip(loaded) {
                // SAFETY: the chunk is inside shared memory.
                unsafe { *shared.as_mut_ptr().add(target).cast() = chunk };
            }
        }
        true
    }

    /// Asks for what the warp will copy next if it moves on as it did before. The rows of a tile are too
    /// short and too far apart for the processor to foresee that.
    fn prefetch_next(&mut self, transfer: &Transfer, first_thread: u32) {
        let sources = &self.context.mailbox.0[transfer.sources];
        let key = (std::ptr::from_ref(transfer).addr(), first_thread);
        let Some(earlier) = self.copied_from.insert(key, sources[0]) else { return };
        let ahead = sources[0].wrapping_sub(earlier).wrapping_sub(self.context.global_address);
        let origin = self.context.global.host.wrapping_add(ahead as usize);
        for &source in sources.iter().step_by(size_of::<Line>() / 16) {
            let line = std::ptr::without_provenance(origin.wrapping_add(source as usize));
            // SAFETY: a prefetch needs no valid address, and every x86-64 processor has it.
            unsafe { _mm_prefetch::<_MM_HINT_T1>(line) };
        }
    }

    /// Serves the lanes that are on the fast path, and copy all their bytes or none. Returns those.
    #[inline(never)]
    fn copy_directly<const BYTES: usize>(
        &mut self,
        transfer: &Transfer,
        lanes: u32,
        whole: u32,
    ) -> u32 {
        let empty =
            lanes_of(lanes & !whole).filter(|&lane| self.argument(transfer.size, lane) == 0);
        let empty = empty.fold(0, |empty, lane| empty | 1 << lane);
        let sources = &self.context.mailbox.0[transfer.sources];
        let [targets, _]: &[[u32; WARP_SIZE]; 2] =
            bytemuck::cast_ref(&self.context.mailbox.0[transfer.targets]);
        let start = self.context.global_address;
        let global = std::ptr::with_exposed_provenance::<[u8; BYTES]>(self.context.global.host);
        let chunks = (self.context.global.size / BYTES) as u64;
        let shared = self.memory.shared_mut().as_chunks_mut::<BYTES>().0;
        // The rotations make a misaligned address huge.
        let target = |lane: usize| targets[lane].rotate_right(BYTES.ilog2()) as usize;
        let load = |lane: usize| {
            let source = sources[lane].wrapping_sub(start).rotate_right(BYTES.ilog2());
            // SAFETY: the chunk is inside the region, which stays mapped during the launch.
            (source < chunks).then(|| unsafe { *global.add(source as usize) })
        };
        let mut done = 0;
        for lane in lanes_of(lanes & whole | empty) {
            let chunk = if empty & 1 << lane == 0 { load(lane) } else { Some([0; BYTES]) };
            if let Some((place, chunk)) = shared.get_mut(target(lane)).zip(chunk) {
                *place = chunk;
                done |= 1 << lane;
            }
        }
        done
    }

    #[inline(never)]
    fn copy_anywhere(
        &mut self,
        transfer: &Transfer,
        lane: usize,
        thread: u32,
    ) -> Result<(), Failure> {
        let &Transfer { from, to, sources, targets, size } = transfer;
        let at = |location| move |kind: FaultKind| Failure { kind, thread, location };
        let source = self.argument(Argument::Lanes { row: sources, ty: Ty::I64 }, lane);
        let target = self.argument(Argument::Lanes { row: targets, ty: Ty::I32 }, lane);
        let mut words = [0_u64; 2];
        let bytes = usize::from(to.bytes);
        match self.argument(size, lane) {
            0 => {}
            size if size < bytes as u64 => {
                let service = Service::Async(AsyncOp::ReadPart(to.bytes));
                let part = self.call(service, &[source, size], thread).map_err(at(from))?;
                words.copy_from_slice(&part[..2]);
            }
            _ => {
                let access = Access { space: Space::Global, ..to };
                let into = &mut bytemuck::cast_slice_mut(&mut words)[..bytes];
                self.load(thread, access, source, into).map_err(at(from))?;
            }
        }
        self.store(thread, to, target, &bytemuck::cast_slice(&words)[..bytes])
            .map_err(at(to.location))
    }
}
