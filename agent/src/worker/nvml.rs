//! What NVIDIA's management library says of a card, where it is installed.

use std::ffi::{CString, c_char, c_void};
use std::time::{Duration, SystemTime};

use libloading::Library;

use crate::worker::devices::pci_address;
use crate::worker::session::Session;

const LIBRARY: &str = "libnvidia-ml.so.1";
/// The power cap is not among them: a kernel that works hard reaches it by itself.
const THROTTLE_REASONS: [(u64, &str); 3] = [
    (0x60, "it is too hot"),
    (0x80, "its power supply is overloaded"),
    (0x08, "its hardware asks for that"),
];
const MAX_PROCESSES: usize = 256;
const RECENT: Duration = Duration::from_millis(500);

type Card = *mut c_void;

#[repr(C)]
#[derive(Clone, Copy, Default)]
struct ProcessSample {
    pid: u32,
    microseconds: u64,
    /// Percentages: of the multiprocessors, the memory, the encoder and the decoder.
    busy: [u32; 4],
}

pub struct Nvml {
    library: Library,
    card: Card,
}

impl Nvml {
    pub fn open(session: &Session) -> Option<Self> {
        session.info.has_extension("cl_nv_device_attribute_query").then_some(())?;
        let address = CString::new(pci_address(&session.device, &session.info)? + ".0").ok()?;
        let mut card = std::ptr::null_mut();
        // SAFETY: the functions have these signatures in nvml.h.
        unsafe {
            let library = Library::new(LIBRARY).ok()?;
            let start = library.get::<unsafe extern "C" fn() -> i32>(b"nvmlInit_v2").ok()?;
            let find = library.get::<unsafe extern "C" fn(*const c_char, *mut Card) -> i32>(
                b"nvmlDeviceGetHandleByPciBusId_v2",
            );
            let is_found = start() == 0 && find.ok()?(address.as_ptr(), &mut card) == 0;
            is_found.then_some(Self { library, card })
        }
    }

    pub fn disturbance(&mut self) -> Option<String> {
        self.throttling().or_else(|| self.other_process())
    }

    /// Since its driver was loaded. Cards from before 2017 do not count it.
    pub fn joules(&self) -> Option<f64> {
        let mut millijoules = 0;
        // SAFETY: as above.
        let status = unsafe {
            let ask = self.library.get::<unsafe extern "C" fn(Card, *mut u64) -> i32>(
                b"nvmlDeviceGetTotalEnergyConsumption",
            );
            ask.ok()?(self.card, &mut millijoules)
        };
        (status == 0).then_some(millijoules as f64 / 1e3)
    }

    fn throttling(&self) -> Option<String> {
        let mut reasons = 0;
        // SAFETY: as above.
        let status = unsafe {
            let ask = self.library.get::<unsafe extern "C" fn(Card, *mut u64) -> i32>(
                b"nvmlDeviceGetCurrentClocksThrottleReasons",
            );
            ask.ok()?(self.card, &mut reasons)
        };
        let (_, reason) =
            THROTTLE_REASONS.iter().find(|(bits, _)| status == 0 && reasons & bits != 0)?;
        Some(format!("the GPU has lowered its clock, because {reason}"))
    }

    /// One that only holds memory, as a desktop does, disturbs nothing.
    fn other_process(&self) -> Option<String> {
        let since = (SystemTime::now() - RECENT).duration_since(SystemTime::UNIX_EPOCH).ok()?;
        let (mut samples, mut count) =
            ([ProcessSample::default(); MAX_PROCESSES], MAX_PROCESSES as u32);
        // SAFETY: as above, and `count` says how much room there is.
        let status = unsafe {
            let ask =
                self.library
                    .get::<unsafe extern "C" fn(Card, *mut ProcessSample, *mut u32, u64) -> i32>(
                        b"nvmlDeviceGetProcessUtilization",
                    );
            ask.ok()?(self.card, samples.as_mut_ptr(), &mut count, since.as_micros() as u64)
        };
        let samples = samples.get(..count as usize).filter(|_| status == 0)?;
        // In a container the ids are the host's, and this process is not found among them.
        samples.iter().find(|it| it.pid == std::process::id())?;
        samples.iter().filter(|it| it.busy[0] >= 5).find_map(
            |ProcessSample { pid, busy, .. }| {
                let name = std::fs::read_to_string(format!("/proc/{pid}/comm"))
                    .ok()
                    .filter(|it| it.trim() != "farm-worker")?;
                Some(format!("process {pid} ({}) is using {}% of the GPU", name.trim(), busy[0]))
            },
        )
    }
}
