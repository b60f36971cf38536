//! Every call and every page, against every role.

use std::collections::BTreeSet;

use farm_proto::Connection;
use prost::Message;
use tonic::{Code, Request};

use crate::harness::{Cluster, Sandbox, assert_contains};

const ROLES: [&str; 4] = ["agent", "viewer", "submitter", "admin"];

/// Who may make each call.
const CALLS: [(&str, &str); 6] = [
    ("agent viewer submitter admin", "Access/GetCaller Farm/GetBlob"),
    ("agent", "Agents/Attach"),
    (
        "viewer submitter admin",
        "Farm/ListHosts Farm/ListJobs Farm/GetJob Farm/GetDefinition Farm/WatchJob Farm/ListResults \
         Farm/Export Sweeps/ListSweeps Sweeps/ListRuns Sweeps/GetReport Sweeps/GetDiff Sweeps/GetHistory \
         Sweeps/GetBest Sweeps/OpenDashboard",
    ),
    ("agent submitter admin", "Farm/PutBlob"),
    (
        "submitter admin",
        "Farm/Measure Farm/EndSession Farm/FindMissingBlobs Farm/DeleteJob Farm/Submit Farm/RetryJob Farm/CancelJob Farm/PauseJob Farm/ResumeJob \
         Sweeps/StartRun Sweeps/AcceptProblems",
    ),
    (
        "admin",
        "Farm/ControlDevice Farm/Backup Farm/CheckStore Sweeps/PutSweep Sweeps/ControlSweep Access/CreateToken \
         Access/ListTokens Access/RevokeToken",
    ),
];

/// Calls with an empty message, which every method can decode.
async fn call(caller: &Connection, method: &str) -> Code {
    let mut client = tonic::client::Grpc::new(caller.clone());
    client.ready().await.unwrap();
    let (path, codec) = (format!("/{method}"), tonic_prost::ProstCodec::<(), ()>::default());
    let answer = client.server_streaming(Request::new(()), path.parse().unwrap(), codec).await;
    answer.map_or_else(|status| status.code(), |_| Code::Ok)
}

#[test]
fn table_names_every_call_of_the_api() {
    let files = prost_types::FileDescriptorSet::decode(farm_proto::DESCRIPTORS).unwrap().file;
    let services = files.iter().flat_map(|file| &file.service);
    let methods =
        services.flat_map(|it| it.method.iter().map(|m| format!("{}/{}", it.name(), m.name())));
    let listed = CALLS.iter().flat_map(|(_, calls)| calls.split(' ').map(String::from));
    assert_eq!(BTreeSet::from_iter(methods), BTreeSet::from_iter(listed));
}

#[tokio::test(flavor = "multi_thread")]
async fn every_call_admits_its_roles_and_no_others() {
    let farm = Cluster::secured(Sandbox::without_drivers());
    let tokens = ROLES.map(|role| farm.token(&format!("a-{role}"), &format!("--role {role}")));
    let revoked = farm.token("revoked", "--role admin");
    farm.run("token revoke revoked").exits(0);
    let own = CALLS.iter().flat_map(|(roles, calls)| {
        calls.split(' ').map(move |call| (*roles, format!("farm.v1.{call}")))
    });
    let reflection = ["v1", "v1alpha"].map(|version| {
        (CALLS[0].0, format!("grpc.reflection.{version}.ServerReflection/ServerReflectionInfo"))
    });
    let strangers = [None, Some(""), Some("wrong"), Some(&*revoked)].map(|it| farm.connection(it));
    let members = tokens.map(|token| farm.connection(Some(&token)));
    for (roles, method) in own.chain(reflection) {
        for stranger in &strangers {
            assert_eq!(call(stranger, &method).await, Code::Unauthenticated, "{method}");
        }
        for (role, member) in ROLES.iter().zip(&members) {
            let code = call(member, &method).await;
            let answered =
                [Code::Ok, Code::InvalidArgument, Code::NotFound, Code::FailedPrecondition];
            match roles.contains(role) {
                true => assert!(answered.contains(&code), "{role}: {method}: {code:?}"),
                false => assert_eq!(code, Code::PermissionDenied, "{role}: {method}"),
            }
        }
    }
    assert_eq!(call(&farm.connection(None), "grpc.health.v1.Health/Check").await, Code::Ok);
}

#[test]
fn every_page_is_for_viewers_and_up() {
    let farm = Cluster::secured(crate::sweeps::sandbox());
    let _agent = farm.agent("a");
    farm.run("sweep add night.toml").exits(0);
    farm.run("sweep run night").exits(0);
    assert_eq!(farm.json("status last")["owner"], "sweep:night");
    let tokens = ROLES.map(|role| farm.token(&format!("a-{role}"), &format!("--role {role}")));
    let router = include_str!("../../coordinator/src/dashboard/mod.rs");
    let router = router.split("let for_anyone").next().unwrap();
    let routes = router.split(".route(\"/").skip(1).map(|rest| rest.split('"').next().unwrap());
    let routes: Vec<_> = routes.filter(|route| !route.starts_with("actions")).collect();
    assert!(routes.contains(&"metrics") && routes.contains(&""), "{routes:?}");
    let values = [
        ("job", "last"),
        ("sweep", "night"),
        ("trial", "1"),
        ("run", "1"),
        ("format", "csv"),
        ("file", "0"),
        ("*device", "a/faulty/0"),
    ];
    for route in routes {
        let path = values.iter().fold(route.to_owned(), |path, (name, value)| {
            path.replace(&format!("{{{name}}}"), value)
        });
        let path = path + "?name=spin";
        for stranger in ["", "-u ann:wrong"] {
            let (code, page) = farm.get(&path, &format!("-i {stranger}"));
            assert_eq!(code, 401, "{path}");
            assert_contains(page, "www-authenticate: Basic");
        }
        for (role, token) in ROLES.iter().zip(&tokens) {
            for way in [format!("-u ann:{token}"), format!("--oauth2-bearer {token}")] {
                assert_eq!(
                    farm.get(&path, &format!("{way} -o page")).0,
                    if *role == "agent" { 403 } else { 200 },
                    "{role}: {path}"
                );
            }
        }
    }
    assert_eq!(farm.get("nowhere", "").0, 401);
}

#[test]
fn each_action_needs_its_role_and_one_of_the_dashboards_own_pages() {
    let farm = Cluster::secured(Sandbox::new());
    let _agent = farm.agent("a");
    let tokens = ROLES.map(|role| farm.token(&format!("a-{role}"), &format!("--role {role}")));
    for (role, token) in ROLES.iter().zip(&tokens) {
        let code = farm.post("sign-in", &format!("token={token}"), &format!("-c {role}.jar")).0;
        assert_eq!(code, if *role == "agent" { 403 } else { 303 });
    }
    let actions = ["cancel", "retry", "run-sweep", "accept", "unaccept", "drain", "resume"];
    for (at, action) in actions.map(|it| format!("actions/{it}")).iter().enumerate() {
        // Whoever may do it learns that there is no such thing.
        let codes = [403, 403, if at < 5 { 404 } else { 403 }, 404];
        let by_bearer = tokens
            .each_ref()
            .map(|it| farm.get(action, &format!("-d target=none --oauth2-bearer {it}")).0);
        let in_session =
            ROLES.map(|role| farm.post(action, "target=none", &format!("-b {role}.jar")).0);
        assert_eq!(
            (by_bearer, &in_session[1..], in_session[0]),
            (codes, &codes[1..], 401),
            "{action}"
        );
        for elsewhere in [
            "",
            "-H 'Sec-Fetch-Site: same-site'",
            "-H 'Origin: https://127.0.0.1:1'",
            "-H 'Origin: null'",
        ] {
            assert_eq!(
                farm.get(action, &format!("-d target=none -b admin.jar {elsewhere}")).0,
                403,
                "{action} {elsewhere}"
            );
        }
    }
    assert_eq!(
        farm.get("sign-in", &format!("-d token={} -H 'Sec-Fetch-Site: cross-site'", tokens[3])).0,
        403
    );

    farm.run("device drain a").exits(0);
    farm.detach("tune shift.toml");
    assert_contains(
        farm.post("actions/cancel", "target=last", "-b submitter.jar").1,
        "ask them, or an admin",
    );
    let offers =
        |role: &str| farm.get("jobs/last", &format!("-b {role}.jar")).1.contains("Cancel this job");
    assert_eq!(["viewer", "submitter", "admin"].map(offers), [false, false, true]);

    // The jar still has the key afterwards, as a thief would.
    assert_eq!(farm.post("sign-out", "", "-b admin.jar").0, 303);
    farm.run("token revoke a-viewer").exits(0);
    let brief = farm.token("brief", "--role viewer --expires 3s");
    farm.post("sign-in", &format!("token={brief}"), "-c brief.jar");
    for (jar, cause) in [("admin", "session has ended"), ("viewer", "is revoked")] {
        assert_contains(farm.get("", &format!("-b {jar}.jar -H 'Accept: text/html'")).1, cause);
    }
    crate::harness::wait_for("the expiry", || {
        (farm.get("", "-b brief.jar").0 == 401).then_some(())
    });
    assert_eq!(farm.get("", "-b submitter.jar").0, 200);
}
