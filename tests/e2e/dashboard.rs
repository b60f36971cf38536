//! The dashboard's pages and downloads, as a client without any script gets them.

use crate::harness::{Cluster, Sandbox, assert_contains, wait_for};
use crate::sweeps::{WORSE, sandbox};

impl Cluster {
    #[track_caller]
    pub fn page(&self, path: &str) -> String {
        let (code, page) = self.get(path, "");
        assert_eq!(code, 200, "{path}: {page}");
        page
    }

    /// Checks that /compare says all that `farm diff` does, and calls nothing absent. Gives the page.
    #[track_caller]
    fn shows_one_diff(&self, before: &str, after: &str) -> String {
        let page = self.page(&format!("compare?before={before}&after={after}"));
        let printed = self.run(&format!("diff {before} {after}")).stdout;
        let headline = printed.lines().next().unwrap().split_once(": ").unwrap().1;
        assert_contains(&page, &format!("{headline}</p>"));
        let details = printed.lines().filter_map(|line| line.strip_prefix("    the "));
        details.for_each(|detail| assert_contains(&page, detail));
        assert!(!page.contains("absent"), "{page}");
        page
    }

    /// As one of the dashboard's own pages would.
    pub fn post(&self, path: &str, form: &str, options: &str) -> (u16, String) {
        self.get(path, &format!("-H 'Sec-Fetch-Site: same-origin' -d '{form}' {options}"))
    }
}

/// The keys of a page's rows, in order.
fn rows(page: &str) -> Vec<&str> {
    page.split("<tr data-key=\"").skip(1).map(|rest| rest.split('"').next().unwrap()).collect()
}

#[test]
fn failures_are_grouped_and_all_can_be_found_and_downloaded() {
    let refused: String = (2..9).map(|mark| format!("build error -11 if=MARK_{mark}$\n")).collect();
    let farm = Cluster::new(Sandbox::with_faults(&(refused + "launch segv if=MARK_9$")));
    let _agent = farm.agent("a");
    farm.set_marks(11);
    let first = farm.json("submit tune shift.toml")["id"].as_str().unwrap()[..8].to_owned();
    let page = farm.page("jobs/last");
    for part in [
        ">7 trials</a>",
        ">1 trial</a>",
        "SIGSEGV",
        "With <code>MARK=",
        "/export/cl\"",
        "/files/1\">shift.cl",
    ] {
        assert_contains(&page, part);
    }
    let marks = |query: &str| {
        let page = farm.page(&format!("jobs/last/trials?stage=search&{query}"));
        page.split("<code>MARK=")
            .skip(1)
            .map(|rest| rest.split('<').next().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(marks("sort=MARK&order=descending&status=pass"), "10 1 0");
    assert_eq!(marks("q=mark%3D1"), "1");
    assert_eq!(
        marks(&format!("sort=MARK&cause={:.12}", page.split("?cause=").nth(1).unwrap())),
        "2 3 4 5 6 7 8"
    );

    let crash = rows(&farm.page("jobs/last/trials?status=crash"))[0].to_owned();
    farm.get(&format!("jobs/last/trials/{crash}/repro"), "-OJ");
    farm.run_program(&format!("tar xf repro-{first}-{crash}.tar.gz")).exits(0);
    assert_eq!(
        farm.run(&format!("repro --run repro-{first}-{crash} --json")).exits(1).json()["reproduced"],
        true
    );
    let csv = farm.json("export last --format csv")[0].as_str().unwrap().to_owned();
    assert_eq!(farm.page("jobs/last/export/csv"), farm.read(&csv));
    assert_eq!(farm.page("jobs/last/files/0"), farm.read("shift.toml"));

    for _ in 0..2 {
        assert_eq!(farm.post("actions/retry", &format!("target={first}&once=1"), "").0, 303);
    }
    assert_eq!(rows(&farm.page("jobs")).len(), 2);
    farm.run("wait last").exits(0);
    assert_eq!(marks("sort=MARK&q=reused"), "0 1 10");
    assert_contains(farm.page("compare?after=last"), &format!("shift {first}</a>"));
    assert_contains(farm.page("compare?kernel=shift"), "100%");
    assert_eq!(rows(&farm.page(&format!("jobs?q={}", first[2..].to_uppercase()))).len(), 1);
    farm.run(&format!("delete {first}")).exits(0);
    assert_eq!(rows(&farm.page("search?q=HIF")).len(), 1);

    for (path, code, text) in [
        ("jobs?before=abc", 400, "`before` must be a whole number"),
        ("jobs?before=1", 200, "There are no older jobs"),
        ("jobs/last/trials/x", 400, "must be a whole number"),
        ("jobs/%ff", 400, "there is no such page"),
        ("jobs/last/export/junit", 400, "is for conformance jobs"),
        ("jobs/nothing", 404, "no job `nothing`"),
        ("sweeps/night/latest", 404, "there is no run"),
    ] {
        let (got, page) = farm.get(path, "");
        assert_eq!(got, code, "{path}");
        assert_contains(page, text);
    }
    assert_contains(
        farm.get("sweeps", "-i").1,
        "content-security-policy: default-src 'none'; script-src 'self'",
    );
    assert_eq!(farm.get("", "-H 'Host: rebound.invalid'").0, 421);
}

#[test]
fn the_morning_leads_with_trouble_and_a_device_has_its_past() {
    let mut farm = Cluster::new(sandbox());
    let mut agent = farm.agent("a");
    farm.write(
        "calm.toml",
        "[[conformance]]\nname = 'few'\nsuite = 'checks.toml'\nfilter = 'three'",
    );
    ["sweep add night.toml", "sweep add calm.toml", "sweep run night"]
        .iter()
        .for_each(|it| drop(farm.run(it).exits(0)));
    farm.set_faults(WORSE);
    farm.add_faulty_driver();
    wait_for("the new driver", || (farm.json("devices")[0]["driver"] == "2.0").then_some(()));
    farm.run("sweep run night").exits(1);
    ["sweep run calm", "sweep pause calm"].iter().for_each(|it| drop(farm.run(it).exits(0)));
    let overview = farm.page("");
    assert_contains(&overview, "2 sweeps: 1 needs attention, 1 clean, 1 paused");
    assert_contains(&overview, "<span>new failure</span>");
    assert_eq!(rows(&overview)[..2], ["night", "calm"]);
    let trends = farm.page("sweeps/night");
    for part in ["<li>driver 2.0, from night/2</li>", ">12.0 ms</text>", "night/1: 10.0 ms</a>"] {
        assert_contains(&trends, part);
    }
    assert!(
        farm.page("history?name=three").contains("calm/1")
            && !farm.page("history?name=three&sweep=night").contains("calm/1")
    );

    let night = farm.json("sweep show night/2");
    let checks = format!("jobs/{}", night["jobs"][0]["job"].as_str().unwrap());
    assert_eq!(rows(&farm.page(&format!("{checks}?verdict=regression"))), ["five"]);
    assert_eq!(rows(&farm.page(&format!("{checks}?q=EE+thr"))), ["three"]);
    let [tuned, filtered] = ["tune spin.toml --fixed", "conformance checks.toml --filter three"]
        .map(|job| farm.json(&format!("submit {job}"))["id"].as_str().unwrap().to_owned());
    let unlike = farm.shows_one_diff(&filtered, &tuned);
    assert_contains(unlike, "`checks` and `spin` are different kernels");
    farm.run("submit conformance checks.toml --filter five").exits(1);
    assert_contains(farm.shows_one_diff("", "last"), "the later job has no result: three");
    let accept = format!(
        "target=night&problem={}&note=known&then=//elsewhere",
        night["problems"][0]["id"].as_str().unwrap()
    );
    assert_contains(farm.post("actions/accept", &accept, "-i").1, "location: /\r");
    assert_contains(farm.page("sweeps/night/latest"), "accepted by local");

    assert_eq!(farm.post("actions/drain", "target=a/faulty/0", "").0, 303);
    let stalled = farm.detach("conformance checks.toml");
    wait_for("the reason", || {
        farm.page(&format!("jobs/{stalled}"))
            .contains("waiting: a/faulty/0 is drained")
            .then_some(())
    });
    assert_contains(farm.shows_one_diff(&filtered, &stalled), "is still running");
    let dropped = farm.detach("conformance checks.toml");
    farm.run(&format!("cancel {dropped}")).exits(0);
    assert_contains(farm.shows_one_diff("", &dropped), "was cancelled");
    agent.kill();
    wait_for("the loss", || {
        farm.page("devices/a/faulty/0").contains("its agent was lost").then_some(())
    });
    farm.run("sweep remove night").exits(0);
    farm.restart_coordinator();
    for part in [
        "Last seen <time",
        "<div>1.0 (build",
        "<div>2.0 (build",
        "an operator took it out of service",
        ">Resume<",
    ] {
        assert_contains(farm.page("devices/a/faulty/0"), part);
    }
    assert_contains(farm.page("sweeps/night"), "removed");
    assert_contains(farm.page("search?q=IVE"), "/history?name=five");
}

#[test]
fn an_embedded_farm_that_has_just_started_shows_no_sick_device() {
    let sandbox = Sandbox::new();
    sandbox.run("devices").exits(0);
    wait_for("the farm to end", || (!sandbox.path("data/embedded/socket").exists()).then_some(()));
    sandbox.write("faults/rules", "list hold");
    let mut dashboard = sandbox.start("dashboard");
    let url = dashboard.wait_for_output("dashboard at ");
    let page = sandbox.run_program(&format!("curl -sS --noproxy '*' {url}")).exits(0).stdout;
    assert_contains(&page, "<strong>0</strong><span>sick or offline");
    assert_contains(&page, "connecting");
}
