use ptxrun_machine::compute::Type;
use ptxrun_machine::fault::{BadAccess, FaultKind};
use ptxrun_machine::memory::{BlockMemory, DeviceMemory, MemoryError};
use ptxrun_machine::program::AtomicOp;
use ptxrun_machine::space::{FUNCTION_WINDOW, Space};

use crate::small_launch;

fn is_illegal<T>(outcome: Result<T, FaultKind>) -> bool {
    matches!(outcome, Err(FaultKind::IllegalAddress(_)))
}

#[test]
fn allocations_are_aligned_disjoint_and_reused() {
    let memory = DeviceMemory::with_capacity(1 << 20).unwrap();
    let mut rng = fastrand::Rng::with_seed(5);
    let mut held = Vec::<std::ops::Range<u64>>::new();
    for _ in 0..2000 {
        if held.len() > 40 {
            let start = held.swap_remove(rng.usize(..held.len())).start;
            assert_eq!(memory.free(start), Ok(()));
            assert_eq!(memory.free(start), Err(MemoryError::NotAllocated(start)));
        }
        let bytes = rng.u64(1..5000);
        let alignment = 1 << rng.u32(..12);
        let start = memory.allocate_aligned(bytes, alignment).unwrap();
        assert_eq!(start % alignment.max(256), 0);
        assert!(held.iter().all(|other| other.end <= start || start + bytes <= other.start));
        assert!(memory.accessible().contains(&(start + bytes - 1)));
        assert_eq!(memory.allocation(start + bytes - 1), Some(start..start + bytes));
        held.push(start..start + bytes);
    }
    held.into_iter().for_each(|range| memory.free(range.start).unwrap());
    assert_eq!(memory.allocate(u64::MAX), Err(MemoryError::OutOfMemory(u64::MAX)));
    assert_eq!(memory.allocate(1 << 20), Ok(memory.accessible().start));
    assert_eq!(memory.available(), 0);
}

#[test]
fn copies_and_fills_stay_in_device_memory() {
    let memory = DeviceMemory::new().unwrap();
    let start = memory.allocate(20_000).unwrap();
    let mut bytes = [0; 6];
    memory.fill(start, &[1, 2, 3], 5000).unwrap();
    memory.copy(start + 14_998, start + 14_997, 3).unwrap();
    memory.read(start + 14_996, &mut bytes).unwrap();
    assert_eq!(bytes, [3, 1, 1, 2, 3, 0]);

    assert!(memory.write(bytes.as_ptr() as u64, &[9]).is_err());
    assert!(memory.read(memory.accessible().end - 5, &mut bytes).is_err());
    assert!(memory.fill(start, &[0, 0], u64::MAX).is_err());
    assert!(memory.copy(0, start, 1).is_err());
}

#[test]
fn wild_and_misaligned_accesses_fault() {
    let (program, mut launch, _) = small_launch();
    launch.parameters = vec![7; 8];
    launch.dynamic_shared_bytes = 16;
    let mut block = BlockMemory::new(&program, &launch);
    let host = 0u64;
    let global = launch.memory.accessible();
    for address in
        [0, 3, &raw const host as u64, global.start - 4, global.end, u64::MAX - 3, FUNCTION_WINDOW]
    {
        assert!(is_illegal(block.load(0, Space::Generic, address, 4)), "{address:#x}");
        assert!(is_illegal(block.store(0, Space::Global, address, 4, 1)), "{address:#x}");
    }
    for (space, size) in [(Space::Shared, 80), (Space::Local, 64), (Space::Param, 8)] {
        assert!(block.load(39, space, size - 8, 8).is_ok());
        assert!(is_illegal(block.load(39, Space::Generic, space.window() + size, 1)));
        let access = BadAccess { space, address: 2, bytes: 4, writes: false };
        assert_eq!(block.load(0, space, 2, 4), Err(FaultKind::MisalignedAddress(access)));
    }
    assert!(matches!(
        block.load_wide(0, Space::Global, global.start + 8),
        Err(FaultKind::MisalignedAddress(_))
    ));
    assert!(is_illegal(block.store(0, Space::Param, 0, 4, 1)));
    assert!(is_illegal(block.store(0, Space::Generic, Space::Const.window(), 4, 1)));
    let local = block.atomic(Space::Local, 0, AtomicOp::Add, Type::U32, [1, 0]);
    assert!(matches!(local, Err(FaultKind::InvalidAddressSpace(_))));
}

#[test]
fn each_space_keeps_its_own_bytes() {
    let (program, launch, _) = small_launch();
    let mut block = BlockMemory::new(&program, &launch);
    let constant = launch.memory.allocate_constant(4, 4).unwrap();
    launch.memory.write(launch.memory.constant_bank().start + constant, &[1, 2, 3, 4]).unwrap();
    assert_eq!(block.load(0, Space::Const, constant + 2, 2), Ok(0x0403));

    block.store(33, Space::Local, 8, 8, 0x2222_2222_1111_1111).unwrap();
    let at = 64 * 32 + 2 * 128 + 4;
    assert_eq!([block.local_mut()[at], block.local_mut()[at + 128]], [0x11, 0x22]);
    assert_eq!(block.load_wide(33, Space::Local, 0), Ok(0x2222_2222_1111_1111 << 64));
    assert_eq!(block.load(34, Space::Local, 8, 8), Ok(0));
    assert_eq!(block.clone().load(33, Space::Local, 12, 1), Ok(0x22));
}

#[test]
fn host_memory_is_addressable_only_while_registered() {
    let (program, launch, _) = small_launch();
    let mut block = BlockMemory::new(&program, &launch);
    let mut host = [5u32; 4];
    let address = host.as_mut_ptr() as u64;
    // SAFETY: the array outlives the launch's use of it.
    let register =
        |address, bytes, writable| unsafe { launch.memory.register_host(address, bytes, writable) };
    assert_eq!((register(address, 8, true), register(address + 8, 4, false)), (Ok(()), Ok(())));
    assert_eq!(register(address + 4, 4, true), Err(MemoryError::AlreadyRegistered(address + 4)));

    assert_eq!(block.atomic(Space::Generic, address + 4, AtomicOp::Add, Type::U32, [2, 0]), Ok(5));
    assert_eq!(block.load(0, Space::Global, address + 8, 4), Ok(5));
    assert!(is_illegal(block.store(0, Space::Global, address + 8, 4, 0)));
    assert!(is_illegal(block.load(0, Space::Global, address + 12, 4)));
    launch.memory.unregister_host(address).unwrap();
    assert!(is_illegal(block.load(0, Space::Global, address, 4)));
    assert_eq!(host, [5, 7, 5, 5]);
}

#[test]
fn atomics_give_worked_values() {
    use AtomicOp::*;
    let (program, launch, _) = small_launch();
    let mut block = BlockMemory::new(&program, &launch);
    let cells = [(Space::Global, launch.memory.allocate(8).unwrap()), (Space::Shared, 8)];
    for (op, ty, old, operands, expected) in [
        (Add, Type::U32, 0xffff_ffff, [2, 0], [1; 2]),
        (Add, Type::F32, 1, [2, 0], [0, 3]),
        (Add, Type::F64, 1, [2, 0], [3; 2]),
        (Min, Type::S32, 1, [0xffff_ffff, 0], [0xffff_ffff; 2]),
        (Max, Type::U64, 1, [u64::MAX, 0], [u64::MAX; 2]),
        (Max, Type::S64, 1, [u64::MAX, 0], [1; 2]),
        (Inc, Type::U32, 7, [7, 0], [0; 2]),
        (Inc, Type::U32, 6, [7, 0], [7; 2]),
        (Dec, Type::U32, 0, [7, 0], [7; 2]),
        (Dec, Type::U32, 9, [7, 0], [7; 2]),
        (Dec, Type::U32, 7, [7, 0], [6; 2]),
        (CompareAndSwap, Type::U16, 4, [4, 9], [9; 2]),
        (CompareAndSwap, Type::U64, 4, [5, 9], [4; 2]),
    ] {
        for ((space, at), expected) in cells.into_iter().zip(expected) {
            block.store(0, space, at, 8, old).unwrap();
            assert_eq!(block.atomic(space, at, op, ty, operands), Ok(old));
            assert_eq!(block.load(0, space, at, 8), Ok(expected), "{op:?} {ty:?} in {space:?}");
        }
    }
}

#[test]
fn global_atomics_lose_no_update_between_host_threads() {
    let (program, launch, _) = small_launch();
    let cell = launch.memory.allocate(4).unwrap();
    let add_ones = || {
        let mut block = BlockMemory::new(&program, &launch);
        for _ in 0..50_000 {
            block
                .atomic(Space::Global, cell, AtomicOp::Add, Type::F32, [1f32.to_bits().into(), 0])
                .unwrap();
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(add_ones))));
    assert_eq!(
        BlockMemory::new(&program, &launch).load(0, Space::Global, cell, 4),
        Ok(2e5f32.to_bits().into())
    );
}
