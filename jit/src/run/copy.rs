//! Serves copies from global to shared memory.

use ptxrun_machine::asynchronous::AsyncOp;
use ptxrun_machine::fault::FaultKind;
use ptxrun_machine::program::Service;
use ptxrun_machine::row::{each, lanes_where};
use ptxrun_machine::space::Space;
use ptxrun_machine::{WARP_SIZE, lanes_of};

use super::host::Host;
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
            let done = match bytes {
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
        if lanes & whole == u32::MAX {
            let mut copy_group = |first: usize| {
                let mut loaded = [[0; BYTES]; GROUP];
                for (lane, chunk) in (first..).zip(&mut loaded) {
                    *chunk = load(lane)?;
                }
                let places: [_; GROUP] = each(|lane| target(first + lane));
                for (place, chunk) in places.into_iter().zip(loaded) {
                    *shared.get_mut(place)? = chunk;
                }
                Some(())
            };
            if (0..WARP_SIZE / GROUP).all(|group| copy_group(GROUP * group).is_some()) {
                return u32::MAX;
            }
        }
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
