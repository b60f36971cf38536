//! A real browser, driven over WebDriver BiDi.

use std::net::TcpStream;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tungstenite::WebSocket;
use tungstenite::stream::MaybeTlsStream;

use super::cluster::free_address;
use super::{PATIENCE, Sandbox, Service, wait_for};

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";

#[derive(Clone, Copy, Debug)]
pub enum Make {
    Chromium,
    Firefox,
}

pub struct Browser {
    make: Make,
    socket: WebSocket<MaybeTlsStream<TcpStream>>,
    context: Value,
    _process: Service,
}

impl Browser {
    pub fn start(make: Make, sandbox: &Sandbox) -> Self {
        let (address, home) = (free_address(), sandbox.path(&format!("{make:?}")));
        std::fs::create_dir_all(&home).unwrap();
        let mut command = sandbox.program(&match make {
            Make::Chromium => format!("chromedriver --port={}", address.port()),
            Make::Firefox => format!(
                "firefox-esr --headless --profile {make:?} --remote-debugging-port {}",
                address.port()
            ),
        });
        command.env("HOME", &home).env("TMPDIR", &home);
        let process = Service::start(command);
        let socket = wait_for("the browser", || {
            tungstenite::connect(format!("ws://{address}/session")).ok()
        })
        .0;
        if let MaybeTlsStream::Plain(stream) = socket.get_ref() {
            stream.set_read_timeout(Some(PATIENCE)).unwrap();
        }
        let mut browser = Self { make, socket, context: Value::Null, _process: process };
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--hide-scrollbars",
            "--no-proxy-server",
            "--disable-component-update",
        ];
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let wanted = json!({ "acceptInsecureCerts": true, "proxy": { "proxyType": "direct" }, "goog:chromeOptions": { "args": flags } });
        browser.call("session.new", json!({ "capabilities": { "alwaysMatch": wanted } })).unwrap();
        browser.context = browser.call("browsingContext.create", json!({ "type": "tab" })).unwrap()
            ["context"]
            .take();
        browser.resize(1280, 900);
        browser
    }

    fn call(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        self.socket
            .send(json!({ "id": 1, "method": method, "params": params }).to_string().into())
            .unwrap();
        loop {
            let mut answer: Value =
                serde_json::from_slice(&self.socket.read().unwrap().into_data())
                    .unwrap_or_default();
            if answer["id"] == 1 {
                return if answer["type"] == "success" {
                    Ok(answer["result"].take())
                } else {
                    Err(answer)
                };
            }
        }
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        let params =
            json!({ "context": self.context, "viewport": { "width": width, "height": height } });
        self.call("browsingContext.setViewport", params).unwrap();
    }

    pub fn open(&mut self, url: &str) {
        self.call(
            "browsingContext.navigate",
            json!({ "context": self.context, "url": url, "wait": "complete" }),
        )
        .unwrap();
    }

    fn try_eval(&mut self, script: &str) -> Result<Value, Value> {
        let expression = format!(
            "JSON.stringify((() => {{ const $ = (it) => document.querySelector(it); return {script} }})() ?? null)"
        );
        let params = json!({ "expression": expression, "target": { "context": self.context }, "awaitPromise": false });
        let answer = self.call("script.evaluate", params)?;
        answer["result"]["value"]
            .as_str()
            .map(|text| serde_json::from_str(text).unwrap())
            .ok_or(answer)
    }

    /// A JavaScript expression's value. `$` finds an element.
    #[track_caller]
    pub fn eval(&mut self, script: &str) -> Value {
        self.try_eval(script).unwrap_or_else(|error| panic!("{script}: {error}"))
    }

    /// Waits until it is true in a page that has loaded.
    pub fn wait_until(&mut self, script: &str) {
        let script = format!("document.readyState == 'complete' && ({script})");
        wait_for(&script, || (self.try_eval(&script) == Ok(true.into())).then_some(()));
    }

    pub fn wait_for_text(&mut self, text: &str) {
        self.wait_until(&format!("document.body.innerText.includes({})", json!(text)));
    }

    pub fn text(&mut self) -> String {
        self.eval("document.body.innerText").as_str().unwrap().into()
    }

    pub fn press(&mut self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|how| json!({ "type": how, "value": key })));
        let actions =
            json!([{ "type": "key", "id": "keyboard", "actions": strokes.collect::<Vec<_>>() }]);
        self.call("input.performActions", json!({ "context": self.context, "actions": actions }))
            .unwrap();
    }

    /// The middle of an element, for [`Self::click`].
    pub fn place_of(&mut self, selector: &str) -> Value {
        self.eval(&format!(
            "(box => ({{ x: Math.round(box.x + box.width / 2), y: Math.round(box.y + box.height / 2) }}))\
             ($({selector:?}).getBoundingClientRect())"
        ))
    }

    /// Clicks on whatever is there, without waiting for a page that this leads to.
    pub fn click(&mut self, place: &Value, times: usize) {
        let mut steps = vec![json!({ "type": "pointerMove", "x": place["x"], "y": place["y"] })];
        for how in ["pointerDown", "pointerUp"].repeat(times) {
            steps.push(json!({ "type": how, "button": 0 }));
        }
        let actions = json!([{ "type": "pointer", "id": "mouse", "actions": steps }]);
        // A browser may report that the page went away between two clicks.
        drop(
            self.call(
                "input.performActions",
                json!({ "context": self.context, "actions": actions }),
            ),
        );
    }

    /// Presses Tab until the focus is on something with this text or name.
    #[track_caller]
    pub fn tab_to(&mut self, text: &str) {
        let is_there = format!(
            "(it => it.name == {0} || it.matches('a, button, summary') && it.textContent.includes({0}))(document.activeElement)",
            json!(text)
        );
        let found = (0..120).any(|_| {
            self.press(TAB);
            self.eval(&is_there) == true
        });
        assert!(found, "the keyboard does not reach `{text}` in:\n{}", self.text());
    }

    /// Reaches a link or a button with the keyboard alone, and waits for the page that it leads to.
    #[track_caller]
    pub fn follow(&mut self, text: &str) {
        self.tab_to(text);
        self.enter();
    }

    pub fn enter(&mut self) {
        self.eval("window.isOld = true");
        self.press(ENTER);
        self.wait_until("!window.isOld");
    }

    /// Of the whole page, into `target/tmp/screenshots`, for people to look at. Painting is slow, so
    /// it is done only if `SCREENSHOTS` is set.
    pub fn screenshot(&mut self, name: &str) {
        if std::env::var_os("SCREENSHOTS").is_none() {
            return;
        }
        let params = json!({ "context": self.context, "origin": "document" });
        let image = self.call("browsingContext.captureScreenshot", params).unwrap();
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("screenshots");
        std::fs::create_dir_all(&folder).unwrap();
        let bytes = BASE64_STANDARD.decode(image["data"].as_str().unwrap()).unwrap();
        std::fs::write(folder.join(format!("{:?}-{name}.png", self.make)), bytes).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the page had:\n{:?}", self.try_eval("document.body.innerText"));
        }
    }
}
