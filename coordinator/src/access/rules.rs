//! Which roles may make which call.

use farm_model::Role::{self, Admin, Agent, Submitter, Viewer};

use super::READERS;

const ANY: &[Role] = &[Agent, Viewer, Submitter, Admin];

/// `None` for a call that needs no token. One that is not named here is for admins.
pub fn roles_for(path: &str) -> Option<&'static [Role]> {
    let (service, method) = path.trim_start_matches('/').split_once('/').unwrap_or_default();
    Some(match (service, method) {
        ("grpc.health.v1.Health", _) => return None,
        ("grpc.reflection.v1.ServerReflection" | "grpc.reflection.v1alpha.ServerReflection", _)
        | ("farm.v1.Access", "GetCaller")
        | ("farm.v1.Farm", "GetBlob") => ANY,
        ("farm.v1.Agents", "Attach") => &[Agent],
        ("farm.v1.Farm", "PutBlob") => &[Agent, Submitter, Admin],
        (
            "farm.v1.Farm",
            "ListHosts" | "ListJobs" | "GetJob" | "GetDefinition" | "WatchJob" | "ListResults"
            | "Export",
        )
        | (
            "farm.v1.Sweeps",
            "ListSweeps" | "ListRuns" | "GetReport" | "GetDiff" | "GetHistory" | "GetBest"
            | "OpenDashboard",
        ) => READERS,
        (
            "farm.v1.Farm",
            "Measure" | "EndSession" | "FindMissingBlobs" | "DeleteJob" | "Submit" | "RetryJob"
            | "CancelJob" | "PauseJob" | "ResumeJob",
        )
        | ("farm.v1.Sweeps", "StartRun" | "AcceptProblems") => &[Submitter, Admin],
        _ => &[Admin],
    })
}
