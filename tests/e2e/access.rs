//! A secured farm: joining it, and tokens from their making to their end.

use farm_proto::v1::JobName;
use farm_proto::v1::farm_client::FarmClient;
use tonic::Code;

use crate::harness::{Cluster, FARM, Sandbox, Stream, assert_contains, secret_of};

#[test]
fn three_hosts_make_a_farm_with_init_and_two_pasted_tokens() {
    let mut head = Sandbox::without_drivers();
    let network = "ip link set lo up && ip address add 10.0.0.1 dev lo";
    let holder = head.enter_namespaces("--map-root-user", "--net", network);
    let [mut node, mut laptop] = [Sandbox::new(), Sandbox::without_drivers()];
    for host in [&mut node, &mut laptop] {
        host.join_namespaces(&holder, "--net");
    }
    for host in [&mut head, &mut node] {
        host.set_env("FARM_LOG", "trace");
    }

    let init = head.run("init --address 10.0.0.1").exits(0).stdout;
    let join = init.split_whitespace().find(|word| word.starts_with("farm1_")).unwrap();
    let mut coordinator = head.start("coordinator");
    assert_eq!(coordinator.wait_for_output("listening on "), "https://10.0.0.1:7411");
    assert_eq!(coordinator.wait_for_output("dashboard at "), "https://10.0.0.1:7412/");
    assert_contains(node.run(&format!("join {join}")).exits(0).stdout, "Next: farm agent");
    let mut agent = node.start("agent --name node");
    agent.wait_for_output("connected to the coordinator");

    let ann = head.run("token create ann --role submitter").exits(0).stdout;
    laptop.write("mail", format!("\u{feff}{}\r\n {}\r\n", &ann[..60], &ann[60..]));
    laptop.run_program(&format!("sh -c '{FARM} join < mail'")).exits(0);
    let job = laptop.json("submit tune shift.toml");
    assert_eq!((&job["owner"], &job["state"]), (&"ann".into(), &"succeeded".into()));
    assert!(!laptop.path("data").exists());

    for (host, file) in
        [(&head, "token"), (&head, "data/coordinator/tls/key.pem"), (&node, "agent.token")]
    {
        assert_eq!(host.mode(file), 0o600, "{file}");
    }
    let entries = head.run_program("ls -A data/coordinator").exits(0).stdout;
    assert_eq!(Vec::from_iter(entries.lines()), farm_coordinator::DATA_DIR_ENTRIES);
    let logs = coordinator.printed().stderr + &agent.printed().stderr;
    assert_contains(&logs, "TRACE");
    for secret in [join, &ann, &head.read("token")].map(secret_of) {
        assert!(!logs.contains(&secret));
        head.run_program(&format!("grep -r {secret} data")).exits(1);
    }
}

#[test]
fn wrong_ways_in_are_refused_with_the_fix() {
    let (farm, other) = (Cluster::secured(Sandbox::without_drivers()), Sandbox::without_drivers());
    let (address, admin) = (farm.url.replace("https://", ""), farm.read("token"));
    let (secret, stranger) = (secret_of(&admin), Sandbox::without_drivers());
    other.run("init --address 127.0.0.1").exits(0);
    let plain = Cluster::new(Sandbox::without_drivers());
    let file = farm.path("token").display().to_string();
    for (arguments, code, message) in [
        (format!("jobs --coordinator {address}"), 3, "`farm join` it with a token"),
        (format!("jobs --coordinator {}", farm.url), 3, "it needs a token"),
        (
            format!("join {} --coordinator {address}", other.read("token")),
            3,
            "not the one that the token pins",
        ),
        (
            format!("join {} --coordinator {address}", admin.replace(&secret, &"0".repeat(32))),
            3,
            "does not know the token",
        ),
        (format!("join {admin} --coordinator {}", plain.url), 3, "if it has no TLS"),
        (format!("jobs --coordinator {admin}"), 2, "give a token to `farm join`"),
        (format!("jobs --token-file {admin}"), 2, "a token itself goes in FARM_TOKEN"),
        (format!("agent {admin}"), 2, "unexpected argument 'farm1_…@"),
        (
            format!("token revoke {admin} --coordinator {address} --token-file {file}"),
            2,
            "no token `farm1_…`",
        ),
    ] {
        let refusal = stranger.run(&arguments).exits(code).stderr;
        assert_contains(&refusal, message);
        assert!(!refusal.contains(&secret));
    }
    assert!(!stranger.path("token").exists());
    assert_contains(farm.run("agent --token-file token").exits(3).stderr, "this needs agent");
    assert_contains(
        farm.run("token create admin --role viewer").exits(2).stderr,
        "revoke it first",
    );
    assert_contains(
        farm.run("token create 'a b' --role viewer").exits(2).stderr,
        "a token's name is",
    );
}

#[test]
fn job_is_steered_by_its_owner_or_an_admin() {
    let farm = Cluster::secured(Sandbox::new());
    drop(farm.agent("a"));
    for name in ["ann", "bob"] {
        farm.token(name, "--role submitter");
    }
    for canceller in ["ann", "token"] {
        farm.detach("tune shift.toml --token-file ann");
        assert_contains(farm.run("cancel last --token-file bob").exits(3).stderr, "is `ann`'s");
        assert_eq!(
            farm.json(&format!("cancel last --token-file {canceller}"))["state"],
            "cancelled"
        );
    }
    farm.run("retry last --detach --token-file bob").exits(0);
    assert_eq!(farm.json("status last")["owner"], "bob");
}

#[tokio::test(flavor = "multi_thread")]
async fn revoked_or_expired_token_loses_its_open_streams() {
    let mut sandbox = Sandbox::without_drivers();
    sandbox.write("config.toml", "server.agent_timeout = '10m'");
    sandbox.fake_the_clock("+0d");
    let mut farm = Cluster::secured(sandbox);
    let mut stream = Stream::attach(&farm, "a", vec![]).await;
    let job = farm.detach("tune shift.toml");
    stream.lease().await;
    let agent = farm.agent("real");

    for (name, lapse) in [("brief", "expired"), ("gone", "revoked")] {
        let token = farm.token(name, "--role viewer --expires 1d");
        let mut client = FarmClient::new(farm.connection(Some(&token)));
        let mut watch = client.watch_job(JobName { job: job.clone() }).await.unwrap().into_inner();
        watch.message().await.unwrap();
        match lapse {
            "expired" => drop(farm.write("clock", "+2d")),
            _ => drop(farm.run("token revoke gone").exits(0)),
        }
        let refusal = loop {
            match watch.message().await {
                Ok(state) => assert!(state.is_some()),
                Err(status) => break status,
            }
        };
        assert_eq!(refusal.code(), Code::Unauthenticated);
        assert_contains(refusal.message(), &format!("`{name}` is {lapse}"));
    }

    farm.run("token revoke agent").exits(0);
    assert_contains(agent.finish().exits(3).stderr, "the token `agent` is revoked");
    // This stream ignores the refusal and stays open, and still loses its lease.
    farm.wait_for_device("a/", "offline");
    farm.restart_coordinator();
    assert_contains(farm.run("jobs --token-file gone").exits(3).stderr, "is revoked");
    let states = farm
        .json("token list")
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["state"].clone())
        .collect::<Vec<_>>();
    assert_eq!(states, ["valid", "revoked", "expired", "revoked"]);
}

#[test]
fn init_again_keeps_every_token_and_replaces_a_lost_admins() {
    let mut farm = Cluster::secured(Sandbox::without_drivers());
    farm.token("ann", "--role viewer");
    assert_contains(farm.run("init").exits(2).stderr, "another coordinator is using");
    farm.coordinator.kill();
    let admin = secret_of(&farm.read("token"));
    let again = farm.json("init --address head.example:9000");
    assert!(again["agent_token"].is_null());
    assert!(
        farm.read("token").contains(&admin) && farm.read("token").ends_with("@head.example:9000\n")
    );

    farm.write("token", "lost");
    farm.run("init").exits(0);
    assert_eq!(farm.read("token.old"), "lost");
    farm.restart_coordinator();
    assert_eq!(farm.json("token list")[1]["name"], "admin-2");
    farm.run("jobs --token-file ann").exits(0);

    farm.coordinator.kill();
    std::fs::remove_dir_all(farm.path("data/coordinator/tls")).unwrap();
    assert_contains(farm.run("coordinator --listen 127.0.0.1:0").exits(2).stderr, "tls is gone");
    // With a new key, the agents' token pins the wrong one.
    assert!(farm.json("init --address 127.0.0.1")["agent_token"].is_string());
}

#[test]
fn embedded_farm_is_closed_to_other_users() {
    let sandbox = Sandbox::without_drivers();
    sandbox.write("data/embedded/left-open", "");
    let mut dashboard = sandbox.start("dashboard");
    let url = dashboard.wait_for_output("dashboard at ");
    assert_eq!(sandbox.mode("data/embedded"), 0o700);
    let curl = format!("curl -sf --noproxy '*' {url}");
    sandbox.run_program(&curl).exits(0);
    // Only root can become another user.
    if rustix::process::geteuid().is_root() {
        let refused = sandbox.run_program(&format!("setpriv --reuid 65534 {curl}"));
        assert!([Some(52), Some(56)].contains(&refused.code), "{refused:?}");
    }
}
