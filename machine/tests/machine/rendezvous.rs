use std::array::from_fn;

use ptxrun_machine::compute::{Type, Width};
use ptxrun_machine::fault::FaultKind;
use ptxrun_machine::program::{AtomicOp, BarrierOp, Collective, ShuffleMode};
use ptxrun_machine::rendezvous::Rendezvous;

const ALL: u32 = u32::MAX;

fn runnable(block: &Rendezvous) -> [u32; 3] {
    from_fn(|warp| block.runnable(warp))
}

#[test]
fn a_barrier_counts_votes_and_forgets_exited_threads() {
    let mut block = Rendezvous::new(70);
    for _ in 0..2 {
        block.arrive_at_barrier(0, 0xffff, BarrierOp::Count, 0, None, 0xf_000f).unwrap();
        block.arrive_at_barrier(2, 0x3f, BarrierOp::Count, 0, None, 1).unwrap();
        block.exit(1, ALL);
        block.arrive_at_barrier(0, 0xff_0000, BarrierOp::Count, 0, None, ALL).unwrap();
        assert_eq!(runnable(&block), [0xff00_0000, 0, 0]);
        block.exit(0, 0xff00_0000);
        assert_eq!(runnable(&block), [0xff_ffff, 0, 0x3f]);
        assert_eq!([block.outcome(0, 3).0, block.outcome(2, 5).0], [13; 2]);
        block.reset();
    }
}

#[test]
fn named_barriers_count_whole_warps() {
    let mut block = Rendezvous::new(65);
    block.arrive_at_barrier(0, ALL, BarrierOp::Sync, 3, Some(64), 0).unwrap();
    block.arrive_at_barrier(1, ALL, BarrierOp::Arrive, 4, Some(64), 0).unwrap();
    assert_eq!(runnable(&block), [0, ALL, 1]);
    block.arrive_at_barrier(2, 1, BarrierOp::Arrive, 3, Some(64), 0).unwrap();
    block.arrive_at_barrier(0, ALL, BarrierOp::Sync, 4, Some(64), 0).unwrap();
    assert_eq!(runnable(&block), [ALL, ALL, 1]);
}

#[test]
fn bad_barriers_and_deadlocks_are_named() {
    let mut block = Rendezvous::new(64);
    block.arrive_at_barrier(0, ALL, BarrierOp::Sync, 1, None, 0).unwrap();
    for (op, id, threads) in [
        (BarrierOp::Sync, 16, 32),
        (BarrierOp::Sync, 0, 33),
        (BarrierOp::Arrive, 0, 0),
        (BarrierOp::Sync, 1, 32),
    ] {
        assert!(matches!(
            block.arrive_at_barrier(1, ALL, op, id, Some(threads), 0),
            Err(FaultKind::BadBarrier(_))
        ));
    }
    block.arrive_at_barrier(1, ALL, BarrierOp::Sync, 2, None, 0).unwrap();
    let reason = "barrier 1 waits for 2 warps, and only 1 can reach it";
    assert_eq!(block.deadlock(), (0, FaultKind::Deadlock(reason.into())));
}

#[test]
fn members_of_a_collective_may_arrive_apart_and_masks_may_differ() {
    let mut block = Rendezvous::new(32);
    let op = Collective::Reduce(AtomicOp::Add, Type::U32);
    let masks = from_fn(|lane| 0xffff << (lane & 16));
    block.arrive_at_collective(0, 0x00ff_ffff, op, &masks, [&[1; 32]; 3]);
    assert_eq!((block.runnable(0), block.outcome(0, 0).0), (0xff00_ffff, 16));
    block.arrive_at_collective(0, 0x0f00_0000, op, &masks, [&[100; 32]; 3]);
    assert_eq!(block.runnable(0), 0xf000_ffff);
    block.exit(0, 0xf000_0000);
    assert_eq!(block.runnable(0), 0x0fff_ffff);
    assert_eq!([0, 16, 27].map(|lane| block.outcome(0, lane).0), [16, 408, 408]);
}

#[test]
fn collectives_give_worked_values() {
    let numbers = from_fn(|lane| 100 + lane as u64);
    for (mode, b, c, lane, expected) in [
        (ShuffleMode::Index, 37, 31, 0, (105, true)),
        (ShuffleMode::Index, 9, 0x181f, 20, (117, true)),
        (ShuffleMode::Up, 2, 0x1000, 17, (117, false)),
        (ShuffleMode::Up, 2, 0x1000, 18, (116, true)),
        (ShuffleMode::Down, 4, 0x181f, 4, (104, false)),
        (ShuffleMode::Butterfly, 8, 0x181f, 9, (101, true)),
        (ShuffleMode::Down, 1, 31, 30, (0, true)),
    ] {
        let (values, flags) =
            Collective::Shuffle(mode).evaluate(ALL >> 1, [&numbers, &[b; 32], &[c; 32]]);
        assert_eq!((values[lane], flags >> lane & 1 != 0), expected, "{mode:?} {b} {c:#x}");
    }
    let odd = from_fn(|lane| lane as u64 & 1);
    for (op, lanes, expected) in [
        (Collective::Ballot, 0xff, (0xaa, false)),
        (Collective::VoteAll, 0xa, (0, true)),
        (Collective::VoteAny, 0x3, (0, true)),
        (Collective::VoteUniform, 0x3, (0, false)),
        (Collective::MatchAny(Width::B32), 0xf, (0xa, false)),
        (Collective::MatchAll(Width::B64), 0xa, (0xa, true)),
        (Collective::MatchAll(Width::B64), 0xb, (0, false)),
    ] {
        let (values, flags) = op.evaluate(lanes, [&odd; 3]);
        assert_eq!((values[1], flags & 2 != 0), expected, "{op:?}");
    }
}
