//! The dashboard in real Chromium and Firefox: with the keyboard alone, during updates, and on a phone.

use farm_proto::v1::JobName;
use farm_proto::v1::farm_client::FarmClient;
use serde_json::json;

use crate::harness::browser::{Browser, ENTER, Make};
use crate::harness::{Cluster, assert_contains, wait_for};
use crate::sweeps::{WORSE, sandbox};

const HOSTILE: &str = "<img src=x onerror=document.title='run'>";
const LONG_NAME: &str = "a_kernel_whose_name_is_much_longer_than_any_phone_is_wide_0123456789";
/// What reaches past the screen's edge outside the matrix, which scrolls, and chart text that is too small.
const OVERFLOWING: &str = "[...document.querySelectorAll('body *')].filter(it => {
    const box = it.getBoundingClientRect();
    const isCut = box.width > 0 && (box.right > innerWidth + 1 || box.left < -1) && !it.closest('.matrix');
    return isCut || it.matches('text') && box.height < 11;
}).map(it => it.outerHTML.slice(0, 120))";

#[test]
fn a_morning_in_chromium() {
    a_morning(Make::Chromium);
}

#[test]
fn a_morning_in_firefox() {
    a_morning(Make::Firefox);
}

fn a_morning(make: Make) {
    let mut farm = Cluster::secured(sandbox());
    let (_agent, site) = (farm.agent("a"), farm.dashboard.clone());
    farm.edit("checks.toml", "\"five\"", &format!("\"z{HOSTILE}\""));
    farm.run("sweep add night.toml").exits(0);
    farm.run("sweep run night").exits(0);
    farm.set_faults(&format!("{WORSE}\nbuild junk\nlaunch error -5 if=GROUP_32$"));
    farm.add_faulty_driver();
    wait_for("the new driver", || (farm.json("devices")[0]["driver"] == "2.0").then_some(()));
    farm.run("sweep run night --report report.html").exits(1);
    let night = farm.json("sweep show night/1");
    farm.write("long.toml", format!("name = '{LONG_NAME}'\n{}", farm.read("spin.toml")));
    let tuned = farm.json("submit tune long.toml")["id"].as_str().unwrap().to_owned();

    let mut browser = Browser::start(make, &farm);
    sign_in(&mut browser, &farm);
    find_the_new_failure(&mut browser);
    let pages = [
        ("overview", String::new()),
        ("night", "sweeps/night/latest".into()),
        ("trends", "sweeps/night".into()),
        ("jobs", "jobs".into()),
        ("tuning", format!("jobs/{tuned}")),
        ("trials", format!("jobs/{tuned}/trials?sort=time")),
        ("device", "devices/a/faulty/0".into()),
        ("history", "history?name=spinning".into()),
        ("compare", format!("compare?kernel={LONG_NAME}")),
        (
            "diff",
            format!("compare?before={}&after={tuned}", night["jobs"][1]["job"].as_str().unwrap()),
        ),
    ];
    let report = ("report", format!("file://{}", farm.path("report.html").display()));
    for (name, url) in
        pages.map(|(name, path)| (name, format!("{site}{path}"))).into_iter().chain([report])
    {
        browser.open(&url);
        for (width, height) in [(390, 800), (1280, 900)] {
            browser.resize(width, height);
            assert_eq!(browser.eval(OVERFLOWING), json!([]), "{name} at {width}");
            browser.screenshot(&format!("{name}-{width}"));
        }
        assert_eq!(
            browser.eval("[document.images.length, document.title == 'run']"),
            json!([0, false])
        );
    }
    let held = work_during_updates(&mut browser, &farm);
    cancel_and_retry(&mut browser, &farm, &held);
    watch_the_last_job_end(&mut browser, &farm);

    browser.open(&site);
    farm.coordinator.kill();
    browser.wait_for_text("The coordinator does not answer. This is how things stood at");
    farm.restart_coordinator();
    browser.wait_for_text("You are signed out");
}

fn sign_in(browser: &mut Browser, farm: &Cluster) {
    browser.open(&format!("{}jobs", farm.dashboard));
    let tokens = [("robot", "agent", "is for agents"), ("ann", "admin", "ann, admin")];
    for (name, role, then) in tokens {
        browser.wait_until("document.activeElement.name == 'token'");
        browser.press(&farm.token(name, &format!("--role {role}")));
        browser.enter();
        assert_contains(browser.text(), then);
    }
    assert_eq!(browser.eval("[location.pathname, document.cookie]"), json!(["/jobs", ""]));
}

fn find_the_new_failure(browser: &mut Browser) {
    browser.follow("Overview");
    for part in
        ["1 sweep: 1 needs attention", "1 new failure, 1 slower", "driver 1.0 → 2.0", HOSTILE]
    {
        assert_contains(browser.text(), part);
    }
    browser.follow("night/2");
    browser.follow("checks");
    assert_contains(browser.eval("$('tbody th').textContent"), "z<img");
    browser.resize(390, 420);
    let pinned = "$('#tests').scrollTo(60, 40), ['thead th + th', 'tbody th'].map((it, at) =>
        Math.round($(it).getBoundingClientRect()[['top', 'left'][at]] - $('#tests').getBoundingClientRect()[['top', 'left'][at]]))";
    assert_eq!(browser.eval(pinned), json!([0, 0]));
    browser.resize(1280, 900);
    browser.screenshot("matrix-1280");
    browser.follow("new failure");
    for part in ["Attempt 2", "\u{fffd}[2J", "farm repro --run repro-"] {
        assert_contains(browser.text(), part);
    }
    browser.follow("Its history");
    assert_contains(browser.text(), "failing since night/2");
}

/// A row comes in above the one that is in use, whose job then moves on. Gives that job.
fn work_during_updates(browser: &mut Browser, farm: &Cluster) -> String {
    farm.set_faults(WORSE);
    farm.hold_marks(3..4);
    let held = farm.detach("tune shift.toml");
    browser.open(&format!("{}jobs", farm.dashboard));
    browser.tab_to("q");
    browser.press("shi");
    farm.run("submit tune spin.toml --fixed").exits(0);
    browser.wait_until("$('tbody a').textContent == 'spin'");
    browser.press("ft");
    assert_eq!(browser.eval("document.activeElement.value"), "shift");

    let row = format!("$('[data-key^=\"{held}\"]')");
    browser.eval(&format!("{row}.querySelector('a').focus(), getSelection().selectAllChildren({row}.querySelector('code'))"));
    let pause = async {
        FarmClient::new(farm.connection(Some(&farm.read("ann"))))
            .pause_job(JobName { job: held.clone() })
            .await
    };
    tokio::runtime::Runtime::new().unwrap().block_on(pause).unwrap();
    farm.run("submit tune long.toml --fixed").exits(0);
    browser.wait_until(&format!(
        "$('tbody a').textContent == '{LONG_NAME}' && {row}.innerText.includes('paused')"
    ));
    assert_eq!(
        browser.eval("[document.activeElement.textContent, String(getSelection())]"),
        json!(["shift", held[..8]])
    );
    held
}

fn cancel_and_retry(browser: &mut Browser, farm: &Cluster, held: &str) {
    browser.open(&format!("{}jobs/{held}", farm.dashboard));
    assert!(
        !browser.text().contains("running") && !browser.text().contains("searching"),
        "{}",
        browser.text()
    );
    browser.tab_to("Cancel this job");
    browser.press(ENTER);
    browser.wait_for_text(&format!("Stop job {held:.8} for good?"));
    browser.screenshot("confirmation");
    browser.follow("Yes, cancel it");
    assert_contains(browser.eval("$('h1').textContent"), "cancelled");

    let jobs_before = farm.json("jobs").as_array().unwrap().len();
    let retry = browser.place_of(".action button");
    // The page ignores a click so soon after the last action.
    browser.eval("sessionStorage.clear()");
    browser.click(&retry, 2);
    browser.wait_for_text("Cancel this job");
    browser.click(&retry, 1);
    let jobs = farm.json("jobs");
    assert_eq!(jobs.as_array().unwrap().len(), jobs_before + 1);
    assert_eq!(jobs[0]["state"], "running");
}

/// All of its page is selected meanwhile, and a newer job comes.
fn watch_the_last_job_end(browser: &mut Browser, farm: &Cluster) {
    let watched = farm.json("status last")["id"].as_str().unwrap().to_owned();
    browser.open(&format!("{}jobs/last", farm.dashboard));
    browser.eval("getSelection().selectAllChildren($('main'))");
    farm.detach("conformance checks.toml --filter three");
    farm.set_faults(WORSE);
    browser.wait_until("!$('main').hasAttribute('data-live')");
    browser.screenshot("ended");
    let at_the_end = browser.eval("$('main').textContent");
    assert_contains(&at_the_end, "winner, verified");
    assert_eq!(browser.eval("location.pathname"), format!("/jobs/{watched}"));
    browser.open(&format!("{}jobs/{watched}", farm.dashboard));
    assert_eq!(browser.eval("$('main').textContent"), at_the_end);
}
