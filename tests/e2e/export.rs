//! Exports over gRPC, as a program without farm's own client gets them.

use std::collections::BTreeMap;

use farm_proto::v1::export_response::Part;
use farm_proto::v1::farm_client::FarmClient;
use farm_proto::v1::{ExportFormat, ExportRequest};
use farm_proto::{CHUNK_BYTES, Connection};
use tonic::{Code, Status};

use crate::harness::{Cluster, Sandbox, assert_contains, fixture};

type Files = BTreeMap<String, Vec<u8>>;

/// The notes, and the files by name.
async fn call(
    connection: &Connection,
    job: &str,
    format: &str,
) -> Result<(Vec<String>, Files), Status> {
    let name = format!("EXPORT_FORMAT_{}", format.to_uppercase().replace('-', "_"));
    let request = ExportRequest {
        job: job.into(),
        format: ExportFormat::from_str_name(&name).unwrap().into(),
    };
    let mut answers = FarmClient::new(connection.clone()).export(request).await?.into_inner();
    let (mut notes, mut files) = (Vec::new(), Files::new());
    while let Some(answer) = answers.message().await? {
        match answer.part.unwrap() {
            Part::Note(note) => notes.push(note),
            Part::Chunk(chunk) => {
                assert!(chunk.data.len() <= CHUNK_BYTES);
                files.entry(chunk.name).or_default().extend(chunk.data);
            }
        }
    }
    Ok((notes, files))
}

/// Asserts that the call gives what the command writes and notes, and returns that.
async fn same_as_command(
    farm: &Cluster,
    connection: &Connection,
    job: &str,
    format: &str,
) -> (Vec<String>, Files) {
    let command = farm.run(&format!("export {job} --format {format} --out out")).exits(0);
    let file = |path: &str| (path["out/".len()..].to_owned(), farm.read(path).into_bytes());
    let written: Files = command.stdout.lines().map(file).collect();
    let (notes, files) = call(connection, job, format).await.unwrap();
    assert!(files == written, "{format}: {:?} differ from {:?}", files.keys(), written.keys());
    assert_eq!(notes, Vec::from_iter(command.stderr.lines()));
    (notes, files)
}

fn ending_in<'a>(files: &'a Files, ending: &str) -> &'a [u8] {
    files.iter().find(|(name, _)| name.ends_with(ending)).unwrap().1
}

#[tokio::test(flavor = "multi_thread")]
async fn a_viewer_gets_over_grpc_the_files_and_refusals_of_farm_export() {
    let sandbox = Sandbox::with_faults("launch error -5 if=MARK_0\nlaunch error -5 if=count");
    crate::conformance::add_oclgrind(&sandbox);
    let farm = Cluster::secured(sandbox);
    let viewer = farm.connection(Some(&farm.token("viewer", "--role viewer")));
    let _agent = farm.agent("a");
    farm.wait_for_device("a/faulty", "ready");
    farm.wait_for_device("a/oclgrind", "ready");
    let submit = |arguments: &str| {
        let job = farm.run(&format!("submit {arguments} --json")).exits(1).json();
        job["id"].as_str().unwrap().to_owned()
    };

    // Only Oclgrind has a winner, and its source takes two chunks.
    let padding = format!("// {}\n", "x".repeat(1020)).repeat(CHUNK_BYTES / 1024);
    farm.write("shift.cl", padding + &fixture("shift.cl"));
    let tuning = submit("tune shift.toml --fixed MARK=0");
    let (notes, files) = same_as_command(&farm, &viewer, &tuning, "cl").await;
    assert!(ending_in(&files, ".cl").len() > CHUNK_BYTES);
    assert_contains(notes.concat(), "nothing to export for");
    for format in ["t4", "csv"] {
        assert_eq!(same_as_command(&farm, &viewer, &tuning, format).await.1.len(), 2);
    }

    for name in ["checks.toml", "spin.cl"] {
        farm.write(name, fixture(name));
    }
    let tests = submit("conformance checks.toml --filter three");
    let (_, files) = same_as_command(&farm, &viewer, &tests, "junit").await;
    assert_contains(String::from_utf8_lossy(ending_in(&files, ".xml")), "attempt 1 on a/faulty");
    same_as_command(&farm, &viewer, &tests, "csv").await;
    // Oclgrind's list of failures is empty, and arrives all the same.
    let (_, files) = same_as_command(&farm, &viewer, &tests, "deqp").await;
    assert_eq!((files.len(), files.values().filter(|it| it.is_empty()).count()), (4, 1));

    let lost = submit("tune shift.toml --fixed MARK=0 --on vendor=faulty");
    for (job, format, code, exit) in [
        (&*tuning, "junit", Code::InvalidArgument, 2),
        (&tuning, "clblast-override", Code::InvalidArgument, 2),
        (&tests, "cl", Code::InvalidArgument, 2),
        (&lost, "cl", Code::FailedPrecondition, 1),
        ("nothing", "cl", Code::NotFound, 2),
    ] {
        let refusal = call(&viewer, job, format).await.unwrap_err();
        assert_eq!(refusal.code(), code, "{format}: {refusal}");
        let command = farm.run(&format!("export {job} --format {format}")).exits(exit);
        assert_contains(command.stderr, &format!("farm: {}\n", refusal.message()));
    }
}
