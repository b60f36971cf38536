//! The tests that are host code: sequences of API calls, and comparisons with a host reference.

use serde::{Deserialize, Serialize};

use super::accuracy::Accuracy;

/// Each is described where the worker implements it, in `agent/src/worker/suite/routines`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Routine {
    Accuracy(Accuracy),

    LargestGroup { dimensions: usize, limit: Limit },
    LongestAxes,
    OversizedGroup,
    GlobalOffset,
    RequiredGroupSize,
    AllLocalMemory,

    OutOfOrderChain,
    OutOfOrderDiamond,
    OutOfOrderBarrier,
    OutOfOrderMarker,
    TwoQueues,
    NonBlockingTransfers,
    ArgumentsAtEnqueue,
    ProfilingOrder,

    UserEventHolds,
    UserEventsReversed,
    UserEventFails,
    UserEventFromThread,
    CallbacksOnce,
    CallbackAfterCompletion,
    CallbackSetsUserEvent,
    DestructorCallbacks,

    MapOnSharedQueue,
    MapOnOwnQueues,
    MapOutOfOrder,
    LaunchFromThreads,
    BuildFromThreads,

    SubBufferInKernel,
    SubBufferCopy,
    SubBufferMap,
    SubBufferMisaligned,
    ReadRectangle,
    WriteRectangle,
    CopyRectangle,
    FillPatterns,
    HostPointer,

    ImageRead,
    ImageWrite,
    ImageVolume,
    ImageArray,
    ImageEdges,
    ImageLinearFilter,
    ImageCopy,
    ImageFill,
    ImageToBuffer,

    LinkUnits,
    LinkLibrary,
    LinkHeader,
    LinkUnresolved,

    BinaryRoundTrip,
    BinaryInNewContext,
    BinaryOfObject,
    BinaryInvalid,

    ContextsInTurn,
    ContextsAtOnce,
    ContextsFromThreads,
    ContextReleasedFirst,
    QueuesInTurn,
}

/// Whose work-group limit a test goes up to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Limit {
    Device,
    Kernel,
}

impl Routine {
    /// Whether it makes a call that OpenCL 1.1 lacks. The images' routines are not listed, since
    /// every use of an image is held to that version.
    pub fn needs_opencl_1_2(&self) -> bool {
        use Routine::*;
        matches!(
            self,
            OutOfOrderBarrier
                | OutOfOrderMarker
                | FillPatterns
                | LinkUnits
                | LinkLibrary
                | LinkHeader
                | LinkUnresolved
                | BinaryOfObject
        )
    }

    pub(super) fn check(&self) -> Result<(), String> {
        match self {
            Self::Accuracy(accuracy) => accuracy.check(),
            Self::LargestGroup { dimensions: 0 | 4.., .. } => Err("needs 1 to 3 dimensions".into()),
            _ => Ok(()),
        }
    }
}
