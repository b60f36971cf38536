//! The host's drivers and devices, kept current as they are installed, upgraded and removed.

mod host;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use farm_blas::library::{LIBRARIES, Library};
use farm_model::{DeviceId, Libraries};
use farm_spec::launch::Deadlines;
use futures_util::future::join_all;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::device::{CompilerPools, Device};
use crate::drivers::{self, Driver};
use crate::installed::Place;
use crate::machine::Machine;
use crate::mutex::locked;
use crate::protocol::request::{DeviceList, FindLibrary, ListDevices, Request};
use crate::protocol::{Failure, Listed};
use crate::worker_handle::{CpuUse, Supervision, WorkerHandle, again_if_killed};

const LOOK_EVERY: Duration = Duration::from_secs(1);
const MEASURE_HOME_EVERY: Duration = Duration::from_secs(20);
/// No driver or device has this name.
const HOME_TASK: &str = "/home";
/// The first listing is short, so that one hung driver does not keep the host's others waiting.
/// One that was only slow gets its full time right afterwards.
const FIRST_LISTING: Duration = Duration::from_secs(10);

const NO_LOADER: &str = "there is no OpenCL loader (libOpenCL.so.1): install ocl-icd-libopencl1";

pub struct Inventory {
    machine: Arc<Machine>,
    drivers: Mutex<BTreeMap<String, KnownDriver>>,
    libraries: Mutex<Libraries>,
    compilers: CompilerPools,
}

struct KnownDriver {
    driver: Arc<Driver>,
    listing: Listing,
    stale: Arc<Notify>,
    next_listing: Instant,
    /// How many of its latest listings have failed in a row.
    failures: usize,
}

#[derive(Clone)]
pub enum Listing {
    Devices(Vec<Arc<Device>>),
    Broken(String),
    NoLoader,
}

impl KnownDriver {
    fn devices(&self) -> &[Arc<Device>] {
        match &self.listing {
            Listing::Devices(devices) => devices,
            _ => &[],
        }
    }
}

impl Inventory {
    /// Lists every driver's devices, and probes them.
    pub async fn survey(machine: Arc<Machine>) -> Arc<Self> {
        let this = Arc::new(Self {
            machine,
            drivers: Mutex::default(),
            libraries: Mutex::default(),
            compilers: CompilerPools::default(),
        });
        let timeout = FIRST_LISTING.min(this.machine.config.driver_timeout);
        let found = drivers::find(&this.machine.config, &this.machine.scratch);
        let listings = join_all(found.into_iter().map(|driver| this.list(driver, timeout)));
        tokio::join!(listings, this.find_libraries());
        this
    }

    /// Keeps the inventory current and its devices probed, for ever.
    pub async fn maintain(self: Arc<Self>) {
        // Each driver and device is seen to on its own, so that a hung one delays no other.
        let mut tasks = JoinSet::new();
        let mut busy = std::collections::HashSet::new();
        let mut homes_measured = None::<Instant>;
        loop {
            if homes_measured.is_none_or(|time| time.elapsed() > MEASURE_HOME_EVERY)
                && busy.insert(HOME_TASK.into())
            {
                homes_measured = Some(Instant::now());
                let homes = self.machine.confinement.homes.clone();
                tasks.spawn_blocking(move || {
                    homes.replace_if_full();
                    HOME_TASK.to_owned()
                });
            }
            tokio::time::sleep(LOOK_EVERY).await;
            while let Some(Ok(name)) = tasks.try_join_next() {
                busy.remove(&name);
            }
            self.machine.cache.delete_unused();
            let found = drivers::find(&self.machine.config, &self.machine.scratch);
            self.forget_all_but(&found);
            for driver in found {
                let this = self.clone();
                let name = driver.name.clone();
                if !busy.contains(&name) && self.is_due(&driver) {
                    busy.insert(name.clone());
                    tasks.spawn(async move {
                        let timeout = this.machine.config.driver_timeout;
                        tokio::join!(this.list(driver, timeout), this.find_libraries());
                        name
                    });
                }
            }
            let devices = self.devices().into_iter();
            for device in devices.filter(|device| busy.insert(device.id.to_string())) {
                tasks.spawn(async move {
                    device.maintain().await;
                    device.id.to_string()
                });
            }
        }
    }

    fn forget_all_but(&self, found: &[Driver]) {
        let mut known = locked(&self.drivers);
        let before = known.len();
        known.retain(|name, entry| {
            !entry.driver.upload.is_empty() || found.iter().any(|driver| driver.name == *name)
        });
        if known.len() != before {
            self.machine.changed.notify_one();
        }
    }

    pub fn forget(&self, driver: &Driver) {
        locked(&self.drivers).retain(|_, known| *known.driver != *driver);
        self.machine.changed.notify_one();
    }

    pub fn add_broken(&self, driver: Driver, reason: String) {
        let driver = Arc::new(driver);
        let listing = Listing::Broken(reason);
        let next_listing = Instant::now();
        let known =
            KnownDriver { driver, listing, stale: Arc::default(), next_listing, failures: 1 };
        locked(&self.drivers).insert(known.driver.name.clone(), known);
        self.machine.changed.notify_one();
    }

    fn is_due(&self, driver: &Driver) -> bool {
        use futures_util::FutureExt;
        locked(&self.drivers).get(&driver.name).is_none_or(|known| {
            let is_stale = known.stale.notified().now_or_never().is_some();
            is_stale || *known.driver != *driver || known.next_listing <= Instant::now()
        })
    }

    async fn ask_new_worker<R: Request + Clone>(
        &self,
        driver: Option<&Driver>,
        request: R,
        timeout: Duration,
    ) -> Result<R::Reply, Failure> {
        let deadlines = Deadlines { compile_ms: timeout.as_millis() as u64, run_ms: 0 };
        let supervision = Supervision { deadlines, data_bytes: 0, cpu: CpuUse::Pausable };
        let ask = || {
            let request = request.clone();
            async move { WorkerHandle::spawn(&self.machine, driver)?.call(request, supervision).await }
        };
        again_if_killed(ask).await
    }

    async fn ask_for_devices(
        &self,
        driver: &Driver,
        timeout: Duration,
    ) -> Result<DeviceList, Failure> {
        let request = ListDevices { driver_library: driver.library.clone() };
        self.ask_new_worker(Some(driver), request, timeout).await
    }

    async fn find_libraries(&self) {
        let config = &self.machine.config;
        let find = async |library: &'static Library| {
            let id = library.id.to_owned();
            let path = config.library_path(library)?.to_owned();
            let request = FindLibrary { id: id.clone(), path };
            Some((id, self.ask_new_worker(None, request, config.driver_timeout).await.ok()?))
        };
        let found = Libraries(join_all(LIBRARIES.map(find)).await.into_iter().flatten().collect());
        if std::mem::replace(&mut *locked(&self.libraries), found.clone()) != found {
            self.machine.changed.notify_one();
        }
    }

    pub async fn list(&self, driver: Driver, timeout: Duration) {
        let driver = Arc::new(driver);
        let (stale, old, failures) = match locked(&self.drivers).get(&driver.name) {
            Some(known) => (known.stale.clone(), known.devices().to_vec(), known.failures),
            None => (Arc::default(), Vec::new(), 0),
        };
        let answer = self.ask_for_devices(&driver, timeout).await;
        let allocation = self.machine.config.allocation.as_ref();
        let listing = match answer {
            Ok(DeviceList::Devices(mut all)) => {
                for listed in all.iter_mut().filter(|_| !driver.build.is_empty()) {
                    let digest = driver.upload.get(..8).unwrap_or(&listed.info.build);
                    listed.info.build = format!("{}+{digest}", driver.build);
                }
                // An uploaded driver has compilers of its own, which go when it does.
                let own_compilers = CompilerPools::default();
                let compilers =
                    if driver.upload.is_empty() { &self.compilers } else { &own_compilers };
                let unplaced = all.iter_mut().filter(|listed| listed.hardware.is_none());
                for listed in unplaced.filter(|_| !driver.upload.is_empty()) {
                    listed.hardware = self.card_of_installed_like(listed);
                }
                let device = async |(index, listed): (usize, Listed)| {
                    let place = Place::of(index, &all);
                    let is_same = |old: &&Arc<Device>| {
                        (&old.listed.tag, &old.class, &old.driver.library)
                            == (&listed.tag, &listed.info.class(), &driver.library)
                            && old.place == place
                            && old.listed.files == listed.files
                    };
                    if let Some(same) = old.iter().find(is_same) {
                        return same.clone();
                    }
                    let device =
                        Device::new(&self.machine, compilers, &driver, listed, place, &stale);
                    device.probe().await;
                    Arc::new(device)
                };
                let own = all.iter().cloned().enumerate().filter(|(_, listed)| {
                    allocation.is_none_or(|allocation| allocation.covers(&listed.info))
                });
                match allocation.map_or(Ok(()), |allocation| allocation.check(&all)) {
                    Ok(()) => Listing::Devices(join_all(own.map(device)).await),
                    Err(reason) => Listing::Broken(reason),
                }
            }
            Ok(DeviceList::NoLoader) => Listing::NoLoader,
            Err(failure) => Listing::Broken(failure.detail_and_end_of_log()),
        };
        // The coordinator waits for a word on each upload.
        let listing = match listing {
            Listing::Devices(none) if none.is_empty() && !driver.upload.is_empty() => {
                Listing::Broken("it offers no device here".into())
            }
            Listing::NoLoader if !driver.upload.is_empty() => Listing::Broken(NO_LOADER.into()),
            other => other,
        };
        let failures = if matches!(listing, Listing::Devices(_)) { 0 } else { failures + 1 };
        let next_listing = Instant::now() + self.pause_after(failures);
        let before = self.host();
        let known = KnownDriver { driver: driver.clone(), listing, stale, next_listing, failures };
        locked(&self.drivers).insert(driver.name.clone(), known);
        if self.host() != before {
            self.machine.changed.notify_one();
        }
    }

    /// Guesses the card of a build that does not say where its card is, so that the build still
    /// takes turns with the installed driver.
    fn card_of_installed_like(&self, listed: &Listed) -> Option<String> {
        let mut installed = self.devices();
        installed.retain(|device| {
            device.driver.upload.is_empty()
                && !device.is_cpu()
                && device.listed.info.kind == listed.info.kind
        });
        let alike = installed.iter().min_by_key(|device| {
            (device.listed.info.name != listed.info.name, device.listed.tag != listed.tag)
        })?;
        Some(alike.listed.hardware.clone().unwrap_or(alike.id.to_string()))
    }

    /// A driver that fails is listed again soon, and then ever less often.
    fn pause_after(&self, failures: usize) -> Duration {
        let interval = self.machine.config.probe_interval;
        let pauses = ExponentialBuilder::new().with_min_delay(LOOK_EVERY).with_max_delay(interval);
        pauses.with_max_times(failures).build().last().unwrap_or(interval)
    }

    pub fn devices(&self) -> Vec<Arc<Device>> {
        locked(&self.drivers).values().flat_map(KnownDriver::devices).cloned().collect()
    }

    pub fn device(&self, id: &DeviceId) -> Option<Arc<Device>> {
        let known = locked(&self.drivers);
        known.values().flat_map(KnownDriver::devices).find(|device| device.id == *id).cloned()
    }

    /// Oclgrind's device. It is made for one trial, so that it keeps no worker and no quarantine.
    pub async fn sanitizer(&self) -> Result<Arc<Device>, String> {
        let config = &self.machine.config;
        let driver = Arc::new(Driver::sanitizer(&config.oclgrind, &self.machine.scratch));
        let listed = match self.ask_for_devices(&driver, config.driver_timeout).await {
            Ok(DeviceList::Devices(listed)) => listed.into_iter().next(),
            Ok(DeviceList::NoLoader) => None,
            Err(failure) => return Err(failure.detail.to_string()),
        };
        let listed = listed.ok_or("it offers no device")?;
        let place = Place::of(0, std::slice::from_ref(&listed));
        let compilers = CompilerPools::default();
        Ok(Device::new(&self.machine, &compilers, &driver, listed, place, &Arc::default()).into())
    }

    pub fn listings(&self) -> Vec<(Arc<Driver>, Listing)> {
        let all = locked(&self.drivers);
        all.values().map(|known| (known.driver.clone(), known.listing.clone())).collect()
    }

    pub fn libraries(&self) -> Libraries {
        locked(&self.libraries).clone()
    }
}
