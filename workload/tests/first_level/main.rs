//! Work that agents of the first level can run is sent exactly as version 0.1.0 sent it, and has
//! the same hashes, by which stored results are reused. That version wrote the JSON files here.

use std::io;
use std::path::Path;

use farm_workload::launch::Level;
use farm_workload::model::{Conformance, DeviceInfo, Digest, JobRequest, Limits, Task};
use farm_workload::plan::{ConformancePlan, Plan, TunePlan};
use farm_workload::spec::bundle::{self, Files};
use farm_workload::suite;
use farm_workload::work::Work;

struct Folder;

impl Files for Folder {
    fn read(&self, path: &Path, _limit: usize) -> io::Result<Vec<u8>> {
        let header =
            b"\x93NUMPY\x01\x00\x37\x00{'descr': '<f4', 'fortran_order': False, 'shape': (4,)}";
        Ok(match path.to_str() {
            Some("x.npy") => [&header[..], &[0; 16]].concat(),
            _ => include_bytes!("p.cl").into(),
        })
    }
}

fn device() -> DeviceInfo {
    let limits =
        Limits { global_memory_bytes: 1 << 20, max_allocation_bytes: 1 << 20, ..Limits::default() };
    DeviceInfo { limits, ..DeviceInfo::default() }
}

fn assert_first_work_is(plan: &mut dyn Plan, released: &str) {
    let trial = plan.next().ready().unwrap();
    let work = plan.work(&trial).unwrap();
    assert_eq!(serde_json::to_string(&work).unwrap(), released.trim());
    assert_eq!(serde_json::from_str::<Work>(released).unwrap(), work);
    assert_eq!((plan.needs().level, work.order.level()), (Level::OneLaunch, Level::OneLaunch));
}

#[test]
fn spec_is_sent_and_hashed_as_before() {
    let text = include_str!("spec.toml").into();
    let bundle = bundle::gather(Path::new("spec.toml"), text, &Folder).unwrap().bundle;
    let request = JobRequest::new(Task::Tune(bundle.clone()));
    let mut plan = TunePlan::new(&request, &bundle, &device(), &Digest::default()).unwrap();
    assert_first_work_is(&mut plan, include_str!("spec.json"));
    assert_eq!(
        &*plan.kernel_hash(),
        "42c711b55aed79276191d84cda14b0138ec196c90cd147d64d5e433ebd28d216"
    );
    // Fingerprints are made from that hash, the bundle's texts, and this.
    let array = &bundle.arrays["x.npy"];
    let released = format!(r#"{{"digest":"{}","element":"float","length":4}}"#, array.digest);
    assert_eq!(serde_json::to_string(array).unwrap(), released);
}

#[test]
fn suite_is_sent_as_before_and_the_built_in_one_needs_no_newer_agent() {
    let plan = |suite| {
        let task = Conformance { suite, ..Conformance::default() };
        let request = JobRequest::new(Task::Conformance(task.clone()));
        ConformancePlan::new(
            &request,
            &task,
            &task.bundle(),
            &farm_workload::model::ClassReport { info: device(), ..Default::default() },
        )
        .unwrap()
    };
    let gathered =
        suite::gather(Path::new("suite.toml"), include_str!("suite.toml").into(), &Folder);
    assert_first_work_is(&mut plan(Some(gathered.unwrap().bundle)), include_str!("suite.json"));
    assert_eq!(plan(None).needs().level, Level::OneLaunch);
}
