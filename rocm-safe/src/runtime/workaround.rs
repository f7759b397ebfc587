//! The bugs in AMD's libraries that this crate works around, and the releases that have each.
//!
//! A workaround that would harm other releases checks [`Workaround::applies`]. One that is harmless
//! always runs, and names its row in a comment. A range with no end means that no fix is known.

use std::ops::RangeBounds;

use crate::Version;

macro_rules! workarounds {
    ($($(#[doc = $fault:literal])+ $name:ident: $library:ident $($releases:expr),+;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(dead_code, reason = "a remedy that always runs names its row only in a comment")]
        pub(crate) enum Workaround {
            $($(#[doc = $fault])+ $name),*
        }

        impl Workaround {
            /// Whether this version of the row's library has the fault.
            #[inline(always)]
            pub(crate) fn applies(self, version: Version) -> bool {
                let release = (version.major(), version.minor());
                match self {
                    $(Self::$name => $(RangeBounds::<(u32, u32)>::contains(&$releases, &release))||+),*
                }
            }
        }
    };
}

workarounds! {
    // HIP: the runtime.

    /// An exit frees the exiting thread's state twice, unless that thread opened the library.
    ExitFreesTwice: Hip (6, 3)..(7, 0);
    /// The destructors at exit run under work that is still queued, and its completion crashes.
    ExitUnderWork: Hip ..;
    /// A failure stays in the thread's last-error slot, where other code takes it for its own.
    StickyLastError: Hip (7, 0)..;
    /// A stack size over the limit is accepted and reported back, but a launch gets less.
    StackSizeCut: Hip ..(6, 4);
    /// The property `integrated` is not filled in.
    IntegratedUnfilled: Hip ..(6, 2);
    /// Without a temporary folder, a GPU's first stream is "out of memory", or crashes (7.2).
    NoTempFolderCrashes: Hip ..;

    // HIP: streams, memory and graphs.

    /// An event dereferences its pointer to its stream, even after the stream is destroyed.
    EventFollowsStream: Hip ..;
    /// Synchronizing an event holds its lock, so that querying it from another thread blocks too.
    WaitHoldsEvent: Hip ..;
    /// A copy with pageable memory holds its stream's lock while it waits for earlier work.
    CopyHoldsStream: Hip ..;
    /// Synchronizing a stream holds its lock, so that enqueueing work from another thread blocks
    /// too.
    WaitHoldsStream: Hip ..(6, 3), (7, 0)..;
    /// The host waits for a copy from pinned or managed memory to either.
    HostCopyBlocks: Hip ..;
    /// A module's variable cannot be copied to or from another GPU.
    GlobalHasNoPeers: Hip ..;
    /// With several GPUs, pinned and managed memory is freed once for each, by address.
    FreesByAddress: Hip ..;
    /// Stream-ordered pools lose data or crash on Radeons, and hand out memory that is in use.
    PoolsLoseData: Hip ..;
    /// Virtual memory calls do nothing (5.7), or never give the memory back.
    VirtualMemoryUnfinished: Hip ..(6, 3);
    /// Before ROCm 6.4.2, whose HIP is 6.4.43484, released virtual memory is never freed.
    ReleaseKeepsMemory: Hip (6, 4)..(6, 5);
    /// A mapping that fails is reported as a success, and undoing it crashes.
    MapHidesFailure: Hip ..;
    /// Mapping memory returns before the GPU sees it, and stores are lost meanwhile.
    MappingIsLate: Hip ..;
    /// Access is refused unless the range is as long as the first few pieces of its reservation.
    AccessCountsFromStart: Hip (7, 0)..;
    /// A fill or a 2D copy is refused when it crosses from one mapped piece into the next.
    PiecesAreSeparate: Hip ..;
    /// A copy with virtual memory may be run by the GPU of its other side, with access or without.
    CopyChangesGpu: Hip ..;
    /// Closing another process's memory can leave a freed record at its address, which crashes later.
    CloseLeavesRecord: Hip ..(7, 2);
    /// Opening another process's memory leaks its mapping (before 6.2) or a socket (HSA 6.1, 6.2).
    OpeningLeaks: Hip ..(6, 3);
    /// Memory that is shared as a dma-buf is never freed: HSA keeps a reference in both processes.
    SharingLeaks: Hip (7, 2)..(10, 0);
    /// Some time after a range of addresses is freed, HIP forgets whatever has been put there since.
    AddressFreeHitsOthers: Hip ..;
    /// Unmapping looks at whatever follows the piece, and is refused if that is registered memory.
    UnmapReadsNeighbour: Hip (7, 0)..;
    /// Unmapped memory stays mapped for the host, and so in use, until its addresses are freed.
    UnmapKeepsMemory: Hip (7, 0)..;
    /// A wait for a value or a shared event does not clear the GPU's caches of older data.
    WaitLacksFence: Hip ..;
    /// An event that processes share is never marked as pending, so nobody waits for it.
    SharedEventsNeverWait: Hip ..(7, 0);
    /// Writing or waiting for a value runs at once on a stream that is capturing.
    ValuesEscapeCapture: Hip ..;
    /// Where managed memory does not migrate, advice and prefetches report success.
    AdviceIgnored: Hip ..;
    /// A mask with none of the GPU's compute units gives a stream all of them.
    EmptyMaskMeansAll: Hip ..;
    /// A 2D copy addresses both sides from one GPU, whether it can reach them or not.
    RectangleIgnoresPeers: Hip ..;
    /// While any stream is capturing, synchronizing any device fails and invalidates the capture.
    WaitSpoilsCapture: Hip ..;
    /// Querying an event that was recorded before its stream began to capture invalidates the
    /// capture.
    EventSpoilsCapture: Hip ..;
    /// A graph whose branches cross gives wrong results (5.7), or crashes its launch (6.4, 7.2).
    BranchesFail: Hip ..;
    /// Graphs are walked by recursion, a stack frame for each node.
    GraphRecurses: Hip ..;
    /// A graph loses the output of buffered printf.
    GraphLosesPrintf: Hip (6, 3)..;
    /// A graph and another thread's launch of the same kernel can get each other's arguments.
    GraphSharesArguments: Hip ..(6, 3);
    /// An update takes a linear copy for a rectangular one, and the other way round.
    UpdateConfusesCopies: Hip ..;
    /// An update checks a new kernel's arguments against the old kernel.
    UpdateChecksOldKernel: Hip (6, 0)..;
    /// Each update of a node takes new memory for its arguments, until the graph is destroyed.
    UpdateLeaksArguments: Hip (6, 2)..;
    /// New arguments of a node are written to the GPU's memory, with nothing to see that they arrive.
    UpdateSkipsFlush: Hip (6, 2)..;
    /// An updated copy or fill that needs other packets than before keeps the old ones.
    UpdateKeepsPackets: Hip (7, 0)..;
    /// A captured rectangular copy within managed memory is done at instantiation, and not replayed.
    GraphCopiesOnHost: Hip (7, 0)..;
    /// HSA's shutdown may leave the queue of cooperative launches until after its signals are freed.
    CooperativeQueueOutlivesHsa: Hip (6, 4)..;
    /// Two threads' first cooperative launches on a GPU can each make its one queue for them.
    CooperativeQueueRaces: Hip ..;
    /// A cooperative launch on a stream that is being captured runs at once.
    CaptureMissesCooperative: Hip ..(7, 0);

    // HIP: kernels and the compiler.

    /// A launch is refused when another device is current.
    LaunchNeedsCurrentDevice: Hip (7, 0)..;
    /// hiprtc crashes on a target that it does not know.
    UnknownTargetCrashes: Hip ..(7, 0);
    /// The linker opens HIP by its unversioned name, which may be absent or be another's.
    LinkerOpensHipByName: Hip ..;
    /// LLVM aborts on a number for a buffered printf's `%s`.
    PrintfMismatchAborts: Hip (6, 3)..;
    /// Occupancy divides by zero for a kernel with more VGPRs than HIP thinks the GPU has.
    OccupancyDividesByZero: Hip ..(6, 1);
    /// Code object version 6 is refused with a status that does not say why.
    NoCodeVersion6: Hip ..(6, 3);
    /// So is code for a generic target.
    NoGenericCode: Hip ..(6, 4);
    /// hiprtc's `int64_t` and type traits conflict with those of the system's headers.
    BuiltInTypesConflict: Hip ..(7, 0);
    /// hiprtc has some of HIP's headers built in without their guards.
    BuiltInHeadersUnguarded: Hip ..(6, 0);

    // HSA.

    /// Destroying a queue waits for the runtime's event thread, which runs HIP's callbacks too.
    DestroyWaitsForEvents: Hsa ..;
    /// A memory fault or a reset goes only to the handlers of system events, and to no queue's.
    FaultSkipsQueues: Hsa ..;
    /// Destroying a queue that has had a memory fault waits for a handler that is gone.
    FaultHangsDestroy: Hsa ..;

    // RCCL.

    /// No abort can safely end a wait for another rank to connect, at the start or a first send.
    MeetingNeverEnds: Rccl ..(2, 22);
    /// An abort frees the communicator at once, even under another thread's call.
    AbortFreesAtOnce: Rccl (2, 14)..(2, 22);
    /// Destroying a communicator drops what its kernels have sent and its sockets have not.
    DestroyDropsSends: Rccl ..(2, 16);
    /// Before 2.18.6 a captured kernel is left with work that later calls overwrite.
    IgnoresCapture: Rccl ..(2, 19);

    // Libraries over HIP. rocBLAS 4.0 is that of ROCm 6.0.

    /// If a library lacks code for any one GPU, its kernels abort or do nothing on the others too.
    OneGpuSpoilsLibrary: Hip ..(7, 2);
    /// After a product on a second kind of GPU, those on the first succeed and write nothing.
    SecondProcessorSpoilsFirst: Rocblas ..(4, 0);
    /// Kernels compute an element's index in 32 bits.
    IndexOverflows: Rocblas ..(4, 0);
    /// A product is wrong when a stride, or its number of threads, does not fit in 32 bits.
    ProductWraps: Rocblas ..;
    /// A call whose kernel HIP refuses to launch reports success.
    LaunchHidesFailure: Rocblas ..(4, 2);
    /// The first matrix product aborts if there are no files of kernels for the GPU.
    NoKernelsAborts: Rocblas ..;
    /// A fill that does not start on 16 bytes uses some of the sequence's integers twice.
    UnalignedFillRepeats: Rocrand ..;

    // Counters and tracing.

    /// The tracer hook reports a graph's kernels after a wait has ended, with the graph's own names.
    ReportOutlivesGraph: Hip (7, 0)..;
    /// Two threads that start contexts at once abort, or one of them fails.
    StartsCollide: Rocprofiler ..;
    /// A failed start leaves the context active, and a second then succeeds idly.
    FailedStartStaysActive: Rocprofiler ..;
    /// A counter's id has its GPU in it where it is listed, and may not in a record.
    RecordIdLacksGpu: Rocprofiler (1, 1)..;
    /// Each configuration that was ever started keeps 8 kB, destroyed or not.
    StartedConfigLeaks: Rocprofiler (1, 0)..;
    /// Two tools may count at once, and spoil each other's values.
    ToolsShareCounters: Rocprofiler ..;
    /// A GPU's profiling lock is taken at the set-up, and never given back.
    KeepsGpuLock: Rocprofiler ..;
    /// A GPU that `ROCR_VISIBLE_DEVICES` names by a short or lower-case UUID is taken for hidden.
    MisreadsMask: Rocprofiler (0, 6)..;
    /// The driver's properties are listed as counters, and some of them read 0.
    WrongConstants: Rocprofiler ..;
    /// It aborts on counter definitions that are missing or malformed.
    BadDefinitionsAbort: Rocprofiler ..;
    /// It aborts on an unknown `ROCPROFILER_LOG_LEVEL`.
    BadLogLevelAborts: Rocprofiler ..;
    /// It aborts if the driver gives no descriptor for a GPU's events.
    DriverEventsAbort: Rocprofiler ..;
}
