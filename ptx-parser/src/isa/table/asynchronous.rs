//! Asynchronous copies, barriers in memory, clusters and the stack.

macro_rules! asynchronous {
    ($($chain:tt)*) => { declare! { $($chain)* Asynchronous {
        /// Starts a copy of up to 16 bytes from global to shared memory.
        CpAsync "<cp.async>.ca.$cta.global{.$hint}{.$fetch} [to], [from], #size(4 8 16), source_size:u32?, policy:b64?$hint"
                "<cp.async>.ca.$cta.global{.$hint}{.$fetch} [to], [from], #size(4 8 16), ignore:pred(0 1), policy:b64?$hint"
                "<cp.async>.cg.$cta.global{.$hint}{.$fetch} [to], [from], #size(16), source_size:u32?, policy:b64?$hint"
                "<cp.async>.cg.$cta.global{.$hint}{.$fetch} [to], [from], #size(16), ignore:pred(0 1), policy:b64?$hint"
        /// Closes a group of copies.
        CpAsyncCommit "<cp.async.commit_group>"
        /// Waits for all but the latest groups of copies.
        CpAsyncWait "<cp.async.wait_group> #count"
        /// Waits for all copies.
        CpAsyncWaitAll "<cp.async.wait_all>"
        /// Has a barrier track the copies started so far.
        CpAsyncArrive "<cp.async.mbarrier.arrive>{.noinc}{.$cta}.b64 [barrier]"
        /// Starts a copy of a range of bytes.
        CpBulk "<cp.async.bulk>{.weak}.shared::cta.global.$complete{.$hint} [to], [from], size:u32(0../16), [barrier], policy:b64?$hint"
               "<cp.async.bulk>{.weak}.shared::cta.global.$complete{.$hint}.ignore_oob [to], [from], size:u32(0../16), $trim, [barrier], policy:b64?$hint"
               "<cp.async.bulk>{.weak}.shared::cluster.global.$complete{.$multicast}{.$hint} [to], [from], size:u32(0../16), [barrier], mask:b16?$multicast, policy:b64?$hint"
               "<cp.async.bulk>{.weak}.shared::cluster.shared::cta.$complete [to], [from], size:u32(0../16), [barrier]"
               "<cp.async.bulk>{.weak}.global.shared::cta.bulk_group{.$hint}{.cp_mask} [to], [from], size:u32(0../16), policy:b64?$hint, byte_mask:b16?cp_mask"
               "<cp.async.bulk>.relaxed.$scope.shared::cta.global.$complete{.$hint}.b128 [to], [from], size:u32(0../16), [barrier], policy:b64?$hint"
               "<cp.async.bulk>.relaxed.$scope.shared::cta.global.$complete{.$hint}.ignore_oob.b128 [to], [from], size:u32(0../16), $trim, [barrier], policy:b64?$hint"
               "<cp.async.bulk>.relaxed.$scope.shared::cluster.global.$complete{.$multicast}{.$hint}.b128 [to], [from], size:u32(0../16), [barrier], mask:b16?$multicast, policy:b64?$hint"
               "<cp.async.bulk>.relaxed.cta|cluster.shared::cluster.shared::cta.$complete.b128 [to], [from], size:u32(0../16), [barrier]"
               "<cp.async.bulk>.relaxed.$scope.global.shared::cta.bulk_group{.$hint}{.cp_mask}.b128 [to], [from], size:u32(0../16), policy:b64?$hint, byte_mask:b16?cp_mask"
        /// Starts a reduction into a range of bytes.
        CpReduceBulk "<cp.reduce.async.bulk>{.relaxed.cta|cluster}.shared::cluster.shared::cta.$complete.$bool.b32 [to], [from], size:u32(0../16), [barrier]"
                     "<cp.reduce.async.bulk>{.relaxed.cta|cluster}.shared::cluster.shared::cta.$complete.add.$word|u64 [to], [from], size:u32(0../16), [barrier]"
                     "<cp.reduce.async.bulk>{.relaxed.cta|cluster}.shared::cluster.shared::cta.$complete.min|max.$word [to], [from], size:u32(0../16), [barrier]"
                     "<cp.reduce.async.bulk>{.relaxed.cta|cluster}.shared::cluster.shared::cta.$complete.inc|dec.u32 [to], [from], size:u32(0../16), [barrier]"
                     "<cp.reduce.async.bulk>{.relaxed.$scope}.global.shared::cta.bulk_group{.$hint}.$bool.b32|b64 [to], [from], size:u32(0../16), policy:b64?$hint"
                     "<cp.reduce.async.bulk>{.relaxed.$scope}.global.shared::cta.bulk_group{.$hint}.add.$word|u64|f32|f64 [to], [from], size:u32(0../16), policy:b64?$hint"
                     "<cp.reduce.async.bulk>{.relaxed.$scope}.global.shared::cta.bulk_group{.$hint}.min|max.$long|f16|bf16 [to], [from], size:u32(0../16), policy:b64?$hint"
                     "<cp.reduce.async.bulk>{.relaxed.$scope}.global.shared::cta.bulk_group{.$hint}.inc|dec.u32 [to], [from], size:u32(0../16), policy:b64?$hint"
                     "<cp.reduce.async.bulk>{.relaxed.$scope}.global.shared::cta.bulk_group{.$hint}.add.noftz.f16|bf16|f32 [to], [from], size:u32(0../16), policy:b64?$hint"
        /// Hints that a range of bytes will soon be read.
        CpBulkPrefetch "<cp.async.bulk.prefetch>.L2.global{.$hint} [from], size:u32(0../16), policy:b64?$hint"
        /// Starts a copy of a box of a tensor.
        CpTensor "<cp.async.bulk.tensor>.$dim.shared::cta.global{.tile}.$complete{.$hint} [to], [map, coordinates:s32*], [barrier], policy:b64?$hint"
                 "<cp.async.bulk.tensor>.$dim.shared::cluster.global{.tile}.$complete{.$multicast}{.$hint} [to], [map, coordinates:s32*], [barrier], mask:b16?$multicast, policy:b64?$hint"
                 "<cp.async.bulk.tensor>.2d.shared::cta.global.tile::gather4.$complete{.$hint} [to], [map, coordinates:s32*], [barrier], policy:b64?$hint"
                 "<cp.async.bulk.tensor>.3d|4d|5d.shared::cta.global.im2col.$complete{.$hint} [to], [map, coordinates:s32*], [barrier], offsets:b16*, policy:b64?$hint"
                 "<cp.async.bulk.tensor>.3d|4d|5d.shared::cluster.global.im2col.$complete{.$multicast}{.$hint} [to], [map, coordinates:s32*], [barrier], offsets:b16*, mask:b16?$multicast, policy:b64?$hint"
                 "<cp.async.bulk.tensor>.$dim.global.shared::cta{.tile}.bulk_group{.$hint} [map, coordinates:s32*], [from], policy:b64?$hint"
                 "<cp.async.bulk.tensor>.3d|4d|5d.global.shared::cta.im2col_no_offs.bulk_group{.$hint} [map, coordinates:s32*], [from], policy:b64?$hint"
        /// Starts a reduction into a box of a tensor.
        CpReduceTensor "<cp.reduce.async.bulk.tensor>.$dim.global.shared::cta.$reduction{.tile}.bulk_group{.$hint} [map, coordinates:s32*], [from], policy:b64?$hint"
                       "<cp.reduce.async.bulk.tensor>.3d|4d|5d.global.shared::cta.$reduction.im2col_no_offs.bulk_group{.$hint} [map, coordinates:s32*], [from], policy:b64?$hint"
        /// Hints that a box of a tensor will soon be read.
        CpTensorPrefetch "<cp.async.bulk.prefetch.tensor>.$dim.L2.global{.tile}{.$hint} [map, coordinates:s32*], policy:b64?$hint"
                         "<cp.async.bulk.prefetch.tensor>.3d|4d|5d.L2.global.im2col{.$hint} [map, coordinates:s32*], offsets:b16*, policy:b64?$hint"
        /// Closes a group of bulk copies.
        CpBulkCommit "<cp.async.bulk.commit_group>"
        /// Waits for all but the latest groups of bulk copies.
        CpBulkWait "<cp.async.bulk.wait_group>{.read|sync_restrict::proxy::async} #count"
        /// Changes a field of a tensor map.
        TensorMapReplace "<tensormap.replace>.tile.global_address{.global|shared::cta}.b1024.b64 [map], value"
                         "<tensormap.replace>.tile.rank{.global|shared::cta}.b1024.b32 [map], value"
                         "<tensormap.replace>.tile.box_dim|global_dim|element_stride{.global|shared::cta}.b1024.b32 [map], #dimension(0..4), value"
                         "<tensormap.replace>.tile.global_stride{.global|shared::cta}.b1024.b64 [map], #dimension(0..4), value"
                         "<tensormap.replace>.tile.elemtype{.global|shared::cta}.b1024.b32 [map], #value(0..15)"
                         "<tensormap.replace>.tile.interleave_layout{.global|shared::cta}.b1024.b32 [map], #value(0..2)"
                         "<tensormap.replace>.tile.swizzle_mode{.global|shared::cta}.b1024.b32 [map], #value(0..4)"
                         "<tensormap.replace>.tile.fill_mode{.global|shared::cta}.b1024.b32 [map], #value(0 1)"
        /// Copies a tensor map from shared to global memory, for the whole warp.
        TensorMapCopy "<tensormap.cp_fenceproxy>.global.shared::cta.tensormap::generic.release.$scope.sync.aligned [to], [from], #size(128)"
        /// Stores to another block and counts the bytes on its barrier, or releases a store to global memory.
        StAsync "<st.async>{.weak|cluster}{.shared::cluster}.$complete{.v2|v4}.b32|$word|f32 [address], b, [barrier]"
                "<st.async>{.weak|cluster}{.shared::cluster}.$complete{.v2}.b64|u64|s64|f64 [address], b, [barrier]"
                "<st.async>{.weak|cluster}{.shared::cluster}.$complete.b128 [address], b, [barrier]"
                "<st.async>.release.gpu|sys{.global}.b8|u8|s8|$scalar [address], b"
                "<st.async>.mmio.release.sys{.global}.b8|u8|s8|$scalar [address], b"
        /// The same for a reduction.
        RedAsync "<red.async>.relaxed.cluster{.shared::cluster}.$complete.inc|dec.u32 [address], b, [barrier]"
                 "<red.async>.relaxed.cluster{.shared::cluster}.$complete.min|max.$word [address], b, [barrier]"
                 "<red.async>.relaxed.cluster{.shared::cluster}.$complete.$bool.b32 [address], b, [barrier]"
                 "<red.async>.relaxed.cluster{.shared::cluster}.$complete.add.$long [address], b, [barrier]"
                 "<red.async>.release.gpu|sys{.global}.add.$long [address], b"
                 "<red.async>.mmio.release.sys{.global}.add.$long [address], b"
        /// Fills a range of shared memory with zeros.
        StBulk "<st.bulk>{.weak}{.shared::cta} [address], size:u64(0..16777216/8), #value(0)"
               "<st.bulk>{.weak}{.shared::cta} [address], bytes:u32(0..16777216/8), #value(0)"

        /// Sets up a barrier in shared memory.
        MbarrierInit "<mbarrier.init>{.layout::v0|layout::v1}{.$cta}.b64 [barrier], count:u32(1..1048575)"
        /// Ends the use of a barrier.
        MbarrierInval "<mbarrier.inval>{.$cta}.b64 [barrier]"
        /// Makes a barrier wait for more bytes.
        MbarrierExpectTx "<mbarrier.expect_tx>{.relaxed.cta|cluster}{.$shared}.b64 [barrier], bytes:u32"
        /// Tells a barrier that bytes have come.
        MbarrierCompleteTx "<mbarrier.complete_tx>{.relaxed.cta|cluster}{.$shared}.b64 [barrier], bytes:u32"
        /// Arrives at a barrier.
        MbarrierArrive "<mbarrier.arrive>{.release|relaxed.cta|cluster}{.$cta}.b64 d, [barrier], count:u32(1..1048575)?"
                       "<mbarrier.arrive>{.release|relaxed.cta|cluster}.shared::cluster.b64 _, [barrier], count:u32(1..1048575)?"
                       "<mbarrier.arrive>.expect_tx{.release|relaxed.cta|cluster}{.$cta}.b64 d, [barrier], bytes:u32"
                       "<mbarrier.arrive>.expect_tx{.release|relaxed.cta|cluster}.shared::cluster.b64 _, [barrier], bytes:u32"
                       "<mbarrier.arrive>.noComplete{.release.cta}{.$cta}.b64 d, [barrier], count:u32(1..1048575)"
        /// Arrives at a barrier, and leaves its later phases.
        MbarrierArriveDrop "<mbarrier.arrive_drop>{.release|relaxed.cta|cluster}{.$cta}.b64 d, [barrier], count:u32(1..1048575)?"
                           "<mbarrier.arrive_drop>{.release|relaxed.cta|cluster}.shared::cluster.b64 _, [barrier], count:u32(1..1048575)?"
                           "<mbarrier.arrive_drop>.expect_tx{.release|relaxed.cta|cluster}{.$cta}.b64 d, [barrier], bytes:u32"
                           "<mbarrier.arrive_drop>.expect_tx{.release|relaxed.cta|cluster}.shared::cluster.b64 _, [barrier], bytes:u32"
                           "<mbarrier.arrive_drop>.noComplete{.release.cta}{.$cta}.b64 d, [barrier], count:u32(1..1048575)"
        /// Tests whether a phase of a barrier has ended.
        MbarrierTestWait "<mbarrier.test_wait>{.acquire|relaxed.cta|cluster}{.$cta}.b64 p:pred, [barrier], state"
                         "<mbarrier.test_wait>.parity{.phase_type::conditional}{.acquire|relaxed.cta|cluster}{.$cta}.b64 p:pred, [barrier], parity:u32(0 1)"
                         "<mbarrier.test_wait>.phase_type::primary{.acquire|relaxed.cta|cluster}{.$cta}.b64 p:pred|q, d:b8?, [barrier], state"
                         "<mbarrier.test_wait>.parity.phase_type::primary{.acquire|relaxed.cta|cluster}{.$cta}.b64 p:pred|q, d:b8?, [barrier], parity:u32(0 1)"
        /// The same, and may wait for a while.
        MbarrierTryWait "<mbarrier.try_wait>{.acquire|relaxed.cta|cluster}{.$cta}.b64 p:pred, [barrier], state, time:u32?"
                        "<mbarrier.try_wait>.parity{.phase_type::conditional}{.acquire|relaxed.cta|cluster}{.$cta}.b64 p:pred, [barrier], parity:u32(0 1), time:u32?"
                        "<mbarrier.try_wait>.phase_type::primary{.acquire|relaxed.cta|cluster}{.$cta}.b64 p:pred|q, d:b8?, [barrier], state, time:u32?"
                        "<mbarrier.try_wait>.parity.phase_type::primary{.acquire|relaxed.cta|cluster}{.$cta}.b64 p:pred|q, d:b8?, [barrier], parity:u32(0 1), time:u32?"
        /// The arrivals that a state of a barrier still awaited.
        MbarrierPendingCount "<mbarrier.pending_count>{.layout::v0}.b64 d:u32, state"
        /// Tests whether a barrier has a layout.
        MbarrierCheckLayout "<mbarrier.check_layout>.layout::v0|layout::v1{.$cta}.b64 p:pred, [barrier]"
        /// Orders accesses through different proxies, or only some accesses.
        FenceProxy "fence.proxy.alias"
                   "fence.proxy.alias.acquire|release.sys"
                   "fence.alias.sync_restrict::read.release.sys"
                   "fence.proxy.async::generic.release.sync_restrict::shared::cluster::read.cta|cluster"
                   "fence.proxy.async{.global|shared::cta|shared::cluster}"
                   "fence.proxy.tensormap::generic.release.$scope"
                   "fence.proxy.tensormap::generic.acquire.$scope [address], #size(128)"
                   "fence{.proxy.async::generic}.acquire.sync_restrict::shared::cluster.cluster"
                   "fence{.proxy.async::generic}.release.sync_restrict::shared::cta.cluster"
                   "fence.mbarrier_init.release.cluster"
                   "membar.proxy.alias|async"

        /// Arrives at the cluster's barrier.
        ClusterArrive "<barrier.cluster.arrive>{.release|relaxed}{.aligned}"
        /// Waits at the cluster's barrier.
        ClusterWait "<barrier.cluster.wait>{.acquire}{.aligned}"
        /// The address of a shared variable in another block of the cluster.
        Mapa "mapa{.shared::cluster}.u32|u64 d, a, rank:u32"
        /// The block of the cluster to which an address belongs.
        GetCtaRank "getctarank{.shared::cluster}.u32|u64 d:u32, a"
        /// Asks to take over the work of a cluster that has not started.
        TryCancel "<clusterlaunchcontrol.try_cancel>.async{.shared::cta}.$complete.b128 [address], [barrier]"
        /// Reads the answer to that request.
        QueryCancel "<clusterlaunchcontrol.query_cancel>.is_canceled.pred.b128 p, a:2"
                    "<clusterlaunchcontrol.query_cancel>.get_first_ctaid.v4.b32.b128 d, a:b128"
                    "<clusterlaunchcontrol.query_cancel>.get_first_ctaid::x|get_first_ctaid::y|get_first_ctaid::z.b32.b128 d, a:2"
        /// Changes how many registers the warp has.
        SetMaxNReg "setmaxnreg.inc|dec.sync.aligned.u32 #count(24..256/8)"

        /// Takes memory from the stack.
        Alloca "alloca.u32|u64 d, size, #alignment?"
        /// Reads the stack pointer.
        StackSave "stacksave.u32|u64 d"
        /// Sets the stack pointer back.
        StackRestore "stackrestore.u32|u64 a"
        /// Counts an event for the profiler.
        PmEvent "pmevent #event(0..15)"
                "pmevent.mask #mask(0..65535)"
    } } };
}
pub(super) use asynchronous;
