//! What the driver tells the recorder. Each request has a connection of its own, so threads, forks
//! and programs that close their files need no care. Each answer is a number.

use crate::codec::encoded;
use crate::launch::Launch;

/// Names the recorder's folder, which holds its socket and each process's ledger.
pub const FOLDER_VARIABLE: &str = "FARM_CAPTURE_FOLDER";
/// The number of a launch that is to be recorded in any case.
pub const LAUNCH_VARIABLE: &str = "FARM_CAPTURE_LAUNCH";
pub const SOCKET: &str = "socket";
/// A copy of the driver has a file beside it, with this ending, that names its real driver.
pub const REAL_DRIVER_ENDING: &str = "real";
/// The answer that means no, and the id of a program that the recorder does not know.
pub const NOTHING: u64 = 0;

encoded! {
    /// A request that makes a program is answered with the program's id.
    enum Request {
        /// Answered with the process's id, which is also the name of its ledger.
        Start,
        Source { text: Vec<u8> },
        Spirv { module: Vec<u8> },
        Binary { binary: Vec<u8> },
        Specialise { program: u64, constant: u64, value: Vec<u8> },
        /// A build or a compile is about to start, in this working folder.
        Build { program: u64, options: Vec<u8>, folder: Vec<u8>, headers: Vec<Header> },
        Link { programs: Vec<u64>, options: Vec<u8> },
        Built { program: u64, has_failed: bool },
        /// The program has fetched this binary, and may load it again now or in a later run.
        GaveBinary { program: u64, binary: Vec<u8> },
        /// Answered with the kernel's id.
        Kernel { program: u64, name: Vec<u8>, device: Device },
        /// Whether any launch of the kernel is to be recorded.
        Wants { kernel: u64 },
        /// If it is accepted, the contents of the launch's regions follow. For a case they then
        /// follow again, as the launch has left them, in an [`Ending`]. Each of these is answered.
        Offer { offer: Offer },
        /// The program has looked up a function that launches kernels past the hooks.
        Unseen { function: Vec<u8> },
    }
}

encoded! {
    struct Header { name: Vec<u8>, program: u64 }
}

encoded! {
    struct Device {
        platform: Vec<u8>,
        name: Vec<u8>,
        driver: Vec<u8>,
        extensions: Vec<u8>,
        compute_units: u64,
        is_cpu: bool,
    }
}

encoded! {
    struct Offer {
        process: u64,
        launch: Launch,
        /// The key of the tally that it stands for, if it is to become a case. Otherwise its inputs
        /// are only kept in case the process dies in it.
        variant: Option<u64>,
        /// All the local memory that the kernel takes.
        local_bytes: u64,
    }
}

encoded! {
    enum Ending {
        Outputs { contents: Vec<Vec<u8>> },
        /// The driver did not take the launch.
        Refused { code: i32 },
        Failed { code: i32 },
    }
}
