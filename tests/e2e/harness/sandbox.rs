//! A folder with its own drivers, config and data, in which `farm` runs.

use std::ffi::OsString;
use std::fs;
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::{FARM, Output, PATIENCE, Reaper, Service, wait_for};

pub struct Sandbox {
    /// Comes first, so that the processes end before their folder is deleted.
    reaper: Reaper,
    folder: TempDir,
    env: Vec<(String, OsString)>,
    /// A command that every `farm` is started through, such as `nsenter`.
    wrapper: Vec<String>,
}

pub fn fixture(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures").join(name))
        .unwrap()
}

fn fault_driver() -> String {
    std::env::current_exe().unwrap().with_file_name("libfarm_fault_icd.so").display().to_string()
}

impl Sandbox {
    pub fn without_drivers() -> Self {
        let sandbox = Self {
            reaper: Reaper::start(4 * PATIENCE),
            folder: TempDir::new().unwrap(),
            env: Vec::new(),
            wrapper: Vec::new(),
        };
        fs::create_dir(sandbox.path("vendors")).unwrap();
        fs::create_dir(sandbox.path("faults")).unwrap();
        sandbox.write("config.toml", "");
        for name in ["shift.cl", "shift.toml", "unruly.cl", "unruly.toml"] {
            sandbox.write(name, fixture(name));
        }
        sandbox
    }

    /// With PoCL as its one driver, through the fault driver's shortcuts.
    pub fn new() -> Self {
        let sandbox = Self::without_drivers();
        sandbox.write("vendors/pocl.icd", fault_driver());
        sandbox
    }

    /// With PoCL as its one driver, just as it is installed.
    pub fn with_stock_pocl() -> Self {
        let sandbox = Self::without_drivers();
        sandbox.add_system_driver("pocl");
        sandbox
    }

    /// With the fault-injecting driver as its one driver, named `faulty`.
    pub fn with_faults(faults: &str) -> Self {
        let sandbox = Self::without_drivers();
        sandbox.add_faulty_driver();
        sandbox.set_faults(faults);
        sandbox
    }

    /// For a test with kernels of its own. The first that a worker finds in no cache costs it about
    /// four times as much as each later one, since PoCL then reads its library of built-ins.
    pub fn with_one_worker(self) -> Self {
        self.write("config.toml", "agent.compile_workers = 1");
        self
    }

    /// Its agents check winners for races, and reduced kernels for faults of their own. That takes
    /// seconds, so other sandboxes have no Oclgrind.
    pub fn with_oclgrind(mut self) -> Self {
        self.set_env("FARM_OCLGRIND", "/usr/lib/oclgrind/liboclgrind-rt-icd.so");
        self
    }

    pub fn add_system_driver(&self, name: &str) {
        let icd = fs::read(format!("/etc/OpenCL/vendors/{name}.icd"));
        self.write(
            &format!("vendors/{name}.icd"),
            icd.expect("the driver is installed; see .ci/run"),
        );
    }

    pub fn add_faulty_driver(&self) {
        self.write("vendors/faulty.icd", fault_driver());
    }

    /// Makes a folder for `--driver`: the fault driver, with these faults of its own.
    pub fn write_build(&self, name: &str, faults: &str) {
        self.write(&format!("{name}/lib/libfault.so.1"), fs::read(fault_driver()).unwrap());
        drop(std::os::unix::fs::symlink(
            "libfault.so.1",
            self.path(&format!("{name}/lib/libfault.so")),
        ));
        self.write(&format!("{name}/etc/fault.icd"), "../lib/libfault.so\r\n");
        self.write(
            &format!("{name}/driver.env"),
            "\u{feff}# Its own faults.\r\n\r\nexport POCL_FAULTS = \"$BUILD/rules\"\r\n",
        );
        self.write(&format!("{name}/rules"), faults);
    }

    /// Has workers find the fault driver when they look for NVML.
    pub fn add_nvml(&mut self) {
        fs::create_dir(self.path("nvml")).unwrap();
        std::os::unix::fs::symlink(fault_driver(), self.path("nvml/libnvidia-ml.so.1")).unwrap();
        self.set_env("LD_LIBRARY_PATH", self.path("nvml"));
    }

    pub fn set_faults(&self, faults: &str) {
        // Renamed into place, since the driver reads it at every call.
        fs::rename(self.write("faults/new", faults), self.path("faults/rules")).unwrap();
    }

    /// Adds faults that hold these configurations of `shift.toml` in their builds, which keeps a
    /// job running until `set_faults` takes them away.
    pub fn hold_marks(&self, marks: Range<usize>) {
        let holds: String = marks.map(|mark| format!("\nbuild hold if=MARK_{mark}$")).collect();
        self.set_faults(&(self.read("faults/rules") + &holds));
    }

    pub fn wait_for_hold(&self) {
        wait_for("a trial to be held", || self.path("spent/held").exists().then_some(()));
    }

    pub fn set_env(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.push((name.into(), value.into()));
    }

    /// Wall clocks read what the file `clock` says, in faketime's notation.
    pub fn fake_the_clock(&mut self, time: &str) {
        let mut libraries = fs::read_dir("/usr/lib")
            .unwrap()
            .map(|entry| entry.unwrap().path().join("faketime/libfaketimeMT.so.1"));
        self.set_env(
            "LD_PRELOAD",
            libraries.find(|path| path.exists()).expect("faketime is installed"),
        );
        self.set_env("FAKETIME_TIMESTAMP_FILE", self.write("clock", time));
        self.set_env("FAKETIME_NO_CACHE", "1");
        self.set_env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
        self.set_env("FAKETIME_FORCE_MONOTONIC_FIX", "0");
    }

    /// Starts a process that holds new namespaces, and sends the sandbox's commands into them.
    pub fn enter_namespaces(&mut self, user: &str, kinds: &str, set_up: &str) -> Service {
        let line =
            format!("unshare {user} {kinds} sh -c '{set_up} && echo entered && exec sleep 600'");
        let mut holder = Service::start(self.program(&line));
        holder.wait_for_output("entered");
        self.join_namespaces(&holder, kinds);
        holder
    }

    pub fn join_namespaces(&mut self, holder: &Service, kinds: &str) {
        let enter = format!(
            "nsenter --target {} --user --preserve-credentials {kinds} '--wd={}'",
            holder.pid(),
            format_args!("/proc/{}/root{}", holder.pid(), self.folder.path().display())
        );
        self.wrapper = shlex::split(&enter).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    pub fn write_program(&self, name: &str, script: &str) {
        let path = self.write(name, format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// The permission bits.
    pub fn mode(&self, name: &str) -> u32 {
        self.path(name).metadata().unwrap().permissions().mode() & 0o777
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    #[track_caller]
    pub fn edit(&self, name: &str, from: &str, to: &str) {
        super::assert_contains(self.read(name), from);
        self.write(name, self.read(name).replacen(from, to, 1));
    }

    /// Gives `shift.toml` this many configurations.
    pub fn set_marks(&self, count: usize) {
        let spec = fixture("shift.toml")
            .replace("[0, 1, 2, 3]", &format!("{:?}", Vec::from_iter(0..count)));
        self.write("shift.toml", spec);
    }

    /// Any program, with the sandbox's environment and folder.
    pub fn program(&self, line: &str) -> Command {
        let words = [self.wrapper.clone(), shlex::split(line).unwrap()].concat();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(self.folder.path());
        for name in [
            "FARM_COORDINATOR",
            "FARM_TOKEN",
            "FARM_TOKEN_FILE",
            "OCL_ICD_FILENAMES",
            "SLURM_JOB_ID",
        ] {
            command.env_remove(name);
        }
        for (name, path) in [
            ("FARM_DATA_DIR", "data"),
            ("FARM_CONFIG", "config.toml"),
            ("OCL_ICD_VENDORS", "vendors"),
            ("POCL_FAULTS", "faults/rules"),
            ("POCL_FAULTS_CACHE_DIR", "spent"),
        ] {
            command.env(name, self.path(path));
        }
        // Shared by all tests, which mostly build the same few kernels.
        command.env("POCL_CACHE_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("pocl"));
        command.env("FARM_OCLGRIND", "none");
        command.envs(self.env.iter().cloned());
        self.reaper.adopt(&mut command);
        command
    }

    /// `farm` with these arguments, which are split as a shell would.
    pub fn start(&self, arguments: &str) -> Service {
        Service::start(self.program(&format!("'{FARM}' {arguments}")))
    }

    pub fn run(&self, arguments: &str) -> Output {
        self.start(arguments).finish()
    }

    pub fn run_program(&self, line: &str) -> Output {
        Service::start(self.program(line)).finish()
    }

    /// Runs a command that must succeed, with `--json`.
    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        self.run(&format!("{arguments} --json")).exits(0).json()
    }

    #[track_caller]
    pub fn results(&self, job: &str) -> Vec<Value> {
        self.run(&format!("results {job} --json")).exits(0).lines()
    }

    /// Submits without waiting, and returns the job's id.
    #[track_caller]
    pub fn detach(&self, arguments: &str) -> String {
        self.run(&format!("submit {arguments} --detach")).exits(0).stdout.trim().into()
    }

    pub fn wait_for_results(&self, job: &str, count: usize) -> Vec<Value> {
        wait_for("results", || Some(self.results(job)).filter(|results| results.len() >= count))
    }

    /// Waits until the device whose id starts so is in this state.
    pub fn wait_for_device(&self, id: &str, state: &str) -> Value {
        wait_for(&format!("{id} to be {state}"), || {
            let is_it = |device: &&Value| {
                device["id"].as_str().unwrap().starts_with(id) && device["state"] == state
            };
            self.json("devices").as_array().unwrap().iter().find(is_it).cloned()
        })
    }
}
